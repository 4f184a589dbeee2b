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
        yield "", f"({self.rule}\n) IS FALSE"


@dataclass(frozen=True, kw_only=True)
class QueryRule(Check):
    category = "business rule"
    phase = Phase.WRITTEN

    query: str

    def bad_rows(self, subject: Subject) -> str:
        return (
            f"SELECT {subject.day_of('r')} AS _day, ''::text AS _problem, r.*"
            f" FROM ({subject.resolve(self.query)}) AS r WHERE {on_days(subject.day, 'r', subject.days)}"
        )
