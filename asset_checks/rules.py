"""Business rules, as their author wrote them."""

from collections.abc import Iterator
from dataclasses import dataclass

from asset_checks.check import Check, Phase, RowCheck
from asset_checks.subject import Subject
from resources.sql import on_days


@dataclass(frozen=True, kw_only=True)
class Predicate(RowCheck):
    """As in a CHECK constraint, NULL passes."""

    category = "business rule"

    rule: str

    def conditions(self, subject: Subject) -> Iterator[tuple[str, str]]:
        yield "", f"NOT ({self.rule}\n)"


@dataclass(frozen=True, kw_only=True)
class QueryRule(Check):
    category = "business rule"
    phase = Phase.WRITTEN

    query: str

    @property
    def selects(self) -> tuple[str]:
        return (self.query,)

    def bad_rows(self, subject: Subject) -> str:
        return (
            f"SELECT {subject.table.day_sql} AS _day, ''::text AS _problem, r.*"
            f" FROM ({subject.selects[self.query]}) AS r WHERE {on_days(subject.table.day, 'r', subject.days)}"
        )
