"""Type 2 history."""

from dataclasses import dataclass

from asset_checks.against_source import is_large
from asset_checks.check import Check, Finding, Phase
from asset_checks.subject import Reader, Subject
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


@dataclass(frozen=True, kw_only=True)
class EditSparesHistory(Check):
    loads_only = True

    name: str = "edit_spares_history"
    description: str = "An edit of this table's file, or of one upstream, does not close many of its versions."

    def find(self, reader: Reader, subject: Subject) -> list[Finding]:
        closed, current = subject.closed_by_edit
        cause = (
            f"after an edit of a table file, {closed:,} of the {current:,} current versions would be closed for good"
        )
        hint = "If the edit is a mistake, revert it."
        days = subject.days if is_large(closed, current) else ()
        return [
            Finding(self, day, closed, f"{closed}:{subject.census.get(day)}", cause=cause, hint=hint) for day in days
        ]
