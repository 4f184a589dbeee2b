"""Type 2 history."""

from dataclasses import dataclass

from asset_checks.check import Check, Phase
from asset_checks.subject import Subject
from resources.sql import Statements

SQL = Statements(__file__)


@dataclass(frozen=True, kw_only=True)
class SoundHistory(Check):
    phase = Phase.WRITTEN

    name: str = "sound_history"
    description: str = "Versions do not overlap, at most one is open, and the warehouse has made no gap."
    of: tuple[str, ...]
    valid_from: str
    valid_to: str
    # Set where the warehouse keeps the history itself: the column that says why a gap may follow a version.
    gap_flag: str | None = None

    def bad_rows(self, subject: Subject) -> str:
        return str(SQL.faults(subject, self))
