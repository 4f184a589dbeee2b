"""Values that must be there, and be of their type."""

from collections.abc import Iterator
from dataclasses import dataclass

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
        return (
            f"SELECT {subject.table.day_sql} AS _day, r._bad_column || ' does not cast' AS _problem,"
            f" {listed(subject.table.key, 'r')}, r._bad_column, r._raw_value"
            f" FROM {subject.rows} AS r WHERE {self.is_bad(subject)}"
        )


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
