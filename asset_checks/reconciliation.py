"""A table against the tables that it is built from."""

from dataclasses import dataclass, replace

from asset_checks.check import Check, Finding, Phase
from asset_checks.subject import Reader, Subject
from resources.sql import Statements

SQL = Statements(__file__)
_FIGURES = ("missing", "different", "wrongly marked deleted", "wrongly not marked")


@dataclass(frozen=True, kw_only=True)
class Reconciliation(Check):
    """Compares the table with a SELECT that returns some of its columns."""

    category = "between layers"

    query: str


@dataclass(frozen=True, kw_only=True)
class SameKeys(Reconciliation):
    name: str = "same_keys"
    columns: tuple[str, ...]

    def bad_rows(self, subject: Subject) -> str:
        return str(SQL.key_differences(subject, *subject.counterparts[self.query], self.columns))

    def find(self, reader: Reader, subject: Subject) -> list[Finding]:
        """Compares a count and a hash sum, and matches the keys one by one only if those differ."""
        ours, theirs = (
            reader.query(SQL.key_fingerprint(subject, side, self.columns)) for side in subject.counterparts[self.query]
        )
        if ours == theirs:
            return []
        return _on_some_day(super().find(reader, subject), subject, subject.table.day in self.columns)


@dataclass(frozen=True, kw_only=True)
class AddsUp(Reconciliation):
    """Each day has the same sums on both sides."""

    sums: tuple[str, ...]
    # With these columns, each of their groups must be on both sides too, with the same sums.
    by: tuple[str, ...] = ()

    @property
    def summed(self) -> tuple[str, ...]:
        return self.sums

    def bad_rows(self, subject: Subject) -> str:
        return str(SQL.sum_differences(subject, *subject.counterparts[self.query], self.by, self.sums))

    def find(self, reader: Reader, subject: Subject) -> list[Finding]:
        return [f if self.by else replace(f, cause=self._cause(f)) for f in super().find(reader, subject)]

    def _cause(self, finding: Finding) -> str:
        sums = finding.sample[0]
        return ", ".join(f"{name} is {sums[name]} here and {sums[f'{name}_expected']} upstream" for name in self.sums)


@dataclass(frozen=True, kw_only=True)
class AlwaysAddsUp(AddsUp):
    always_blocks = True


@dataclass(frozen=True, kw_only=True)
class MatchesSelect(Check):
    category = "between layers"
    phase = Phase.AUDIT

    name: str = "matches_select"
    description: str = "The published rows equal a build from scratch. Runs when the checks run by themselves."
    # The last digits of a sum of floats depend on the order in which the rows were read.
    rounds_floats: bool = False

    def bad_rows(self, subject: Subject) -> str:
        return str(SQL.row_differences(subject, self.rounds_floats))

    def find(self, reader: Reader, subject: Subject) -> list[Finding]:
        return [replace(f, figures={**dict.fromkeys(_FIGURES, 0), **f.figures}) for f in super().find(reader, subject)]


def _on_some_day(findings: list[Finding], subject: Subject, dated: bool) -> list[Finding]:
    """A missing key that cannot be dated is held against every day under check."""
    if dated or not subject.table.day:
        return findings
    return [replace(finding, day=day) for finding in findings for day in subject.days or {finding.day}]
