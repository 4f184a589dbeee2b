"""What every check is, and what it reports."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from enum import Enum, auto
from typing import ClassVar, Literal

from asset_checks.subject import Subject
from resources.sql import Statements

SQL = Statements(__file__)
SAMPLE_ROWS = 5
_LONGEST_VALUE = 200

Category = Literal["structural", "business rule", "between layers"]
Policy = Literal["block", "warn", "quarantine"]
Sample = dict[str, str | None]


class Phase(Enum):
    STAGED = auto()  # on the staged rows
    WRITTEN = auto()  # on the table with those rows written, before the commit that makes them visible
    AUDIT = auto()  # only when what is published is checked again


@dataclass(frozen=True)
class Finding:
    """One check's failure on one day."""

    check: "Check"
    day: date
    rows: int
    # Identifies the offending data, so that accepting it accepts nothing else.
    digest: str
    figures: Mapping[str, int | float | str] = field(default_factory=dict)
    sample: tuple[Sample, ...] = ()
    # Says what is wrong, where a count of rows and their keys would not.
    cause: str = ""
    # Set by a check that can tell by itself that this is no fault: what the day is waiting for.
    awaits: str = ""


@dataclass(frozen=True, kw_only=True)
class Check:
    category: ClassVar[Category] = "structural"
    phase: ClassVar[Phase] = Phase.STAGED
    # Neither a policy nor an acceptance lets such rows in.
    always_blocks: ClassVar[bool] = False
    # Such rows may be quarantined, but no warning or acceptance publishes them.
    never_publishes: ClassVar[bool] = False
    # It judges the step from the published rows to new ones, so an audit has nothing for it.
    loads_only: ClassVar[bool] = False
    # Its finding is about no day, rather than about the rows without one.
    of_whole_table: ClassVar[bool] = False

    name: str
    description: str
    on_failure: Policy = "block"
    # The largest part of a day that may be quarantined.
    share: float = 0.0
    # Other tables on which its verdict depends.
    reads: tuple[str, ...] = ()

    def bad_rows(self, subject: Subject) -> str | None:
        """A SELECT of `_day`, `_problem` and what identifies each offending row. None for a check of figures."""
        return None

    def keep(self, subject: Subject, batch_id: str) -> None:
        """Stores what it has to show besides its findings."""

    def find(self, subject: Subject) -> list[Finding]:
        by_day: dict[date, list[tuple[str, int, int, str]]] = {}
        for day, *found in subject.session.query(SQL.summary(self.bad_rows(subject), SAMPLE_ROWS)):
            by_day.setdefault(day, []).append(tuple(found))
        findings = []
        for day, rows in by_day.items():
            figures = {problem: count for problem, count, _, _ in rows}
            digest = f"{sum(figures.values())}:{sum({problem: digest for problem, _, digest, _ in rows}.values())}"
            sample = tuple(sample_of(row) for *_, row in rows[:SAMPLE_ROWS])
            findings.append(Finding(self, day, sum(figures.values()), digest, figures, sample))
        return findings


@dataclass(frozen=True, kw_only=True)
class RowCheck(Check):
    """Judges each row `r` by itself, so all such checks of a table share one scan."""

    def conditions(self, subject: Subject) -> Iterator[tuple[str, str]]:
        """(problem, predicate that holds for a row with that problem)."""
        raise NotImplementedError

    def joins(self, subject: Subject) -> str:
        return ""

    def can_fail(self, subject: Subject) -> bool:
        """False if staging has ruled that out."""
        return any(self.conditions(subject))

    def needs_own_query(self, subject: Subject) -> bool:
        """Whether it can fail although no single row does."""
        return False

    def is_bad(self, subject: Subject) -> str:
        bad = "(" + (" OR ".join(f"({predicate})" for _, predicate in self.conditions(subject)) or "false") + ")"
        # A value that did not cast is reported as that, and not again as missing.
        return f"({bad} AND r._bad_column IS NULL)" if subject.has_bad_values else bad

    def bad_rows(self, subject: Subject) -> str:
        return str(SQL.bad_rows(subject, list(self.conditions(subject)), self.joins(subject), self.is_bad(subject)))


def sample_of(row: str) -> Sample:
    values = json.loads(row, parse_float=str, parse_int=str)
    del values["_day"]
    if values.get("_problem") == "":
        del values["_problem"]
    return {name.removeprefix("_"): _shown(value) for name, value in values.items()}


def _shown(value: object) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…"
