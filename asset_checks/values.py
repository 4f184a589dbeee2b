"""Values that must be there, and be of their type."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from asset_checks.check import Check, Finding, Phase, Policy, RowCheck
from asset_checks.subject import Reader, Subject
from resources.sql import NO_DAY, listed, quote


@dataclass(frozen=True, kw_only=True)
class RequiredValues(RowCheck):
    name: str = "required_values"
    description: str = "Required values are neither NULL nor blank."
    refuses_blank: tuple[tuple[str, bool], ...]

    def conditions(self, subject: Subject) -> Iterator[tuple[str, str]]:
        for column, refuses_blank in self.refuses_blank:
            value = f"r.{quote(column)}"
            yield f"{column} is NULL", f"{value} IS NULL"
            if refuses_blank:
                # The comparison spares nearly every value the regular expression.
                yield f"{column} is blank", f"""{value} COLLATE "C" < '!' AND {value} !~ '\\S'"""


@dataclass(frozen=True, kw_only=True)
class KeysHaveArrived(RowCheck):
    name: str = "keys_have_arrived"
    description: str = "Every dimension row has arrived. A row is kept without its key until then."
    on_failure: Policy = "warn"
    columns: tuple[str, ...]

    def conditions(self, subject: Subject) -> Iterator[tuple[str, str]]:
        return ((f"{column} has not arrived", f"r.{quote(column)} IS NULL") for column in self.columns)


@dataclass(frozen=True, kw_only=True)
class ValuesCast(RowCheck):
    loads_only = True
    never_publishes = True

    name: str = "values_cast"
    description: str = "Every value casts to the type of its column."

    def can_fail(self, subject: Subject) -> bool:
        return subject.staging.has_bad_values

    def is_bad(self, subject: Subject) -> str:
        return "r._bad_column IS NOT NULL" if subject.staging.has_bad_values else "false"

    def bad_rows(self, subject: Subject) -> str:
        shown = subject.table.shown or subject.table.key
        return (
            f"SELECT {subject.table.day_sql} AS _day, r._bad_column || ' does not cast' AS _problem,"
            f" {listed(shown, 'r')}, r._bad_column, r._raw_value"
            f" FROM {subject.rows} AS r WHERE {self.is_bad(subject)}"
        )

    def fails_across_rows(self, reader: Reader, subject: Subject) -> bool:
        return bool(subject.staging.unreadable)

    def find(self, reader: Reader, subject: Subject) -> list[Finding]:
        """A value that was computed with has no row of its own to quarantine, so it always holds its day."""
        causes = {
            day: cause
            for spoiled, cause in subject.staging.unreadable.items()
            for day in ([spoiled] if spoiled else subject.days or [NO_DAY])
        }
        blocking = [
            Finding(replace(self, on_failure="block"), day, 1, "unreadable", cause=c) for day, c in causes.items()
        ]
        return [*blocking, *(finding for finding in super().find(reader, subject) if finding.day not in causes)]


@dataclass(frozen=True, kw_only=True)
class NotEmpty(Check):
    phase = Phase.WRITTEN

    name: str = "not_empty"
    description: str = "The table has rows."

    def find(self, reader: Reader, subject: Subject) -> list[Finding]:
        if reader.query(f"SELECT 1 FROM {subject.table.relation} WHERE {subject.table.live} LIMIT 1"):
            return []
        return [
            Finding(self, day, 0, "empty", cause="the table would have no rows") for day in subject.days or {NO_DAY}
        ]
