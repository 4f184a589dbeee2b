"""A mart's sums against those that the source system gives itself, month by month."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from asset_checks.check import Check, Finding
from asset_checks.subject import Subject
from resources.sql import NO_DAY, Statements, on_days

SQL = Statements(__file__)


class _Sums(NamedTuple):
    """One measure on one day. `due` is the source's as far as the warehouse can have it yet."""

    day: date
    measure: str
    here: Decimal
    source: Decimal
    due: Decimal


@dataclass(frozen=True, kw_only=True)
class MatchesSource(Check):
    category = "between layers"

    name: str = "matches_source"
    source: str
    query: str
    by: tuple[str, ...]
    sums: tuple[str, ...]
    within_share: Decimal
    within_amount: Decimal

    def find(self, subject: Subject) -> list[Finding]:
        system = subject.system
        assert system
        assert subject.day
        window = _window(subject, "r")
        types = {subject.day: "date", **dict.fromkeys(self.by, "text"), **dict.fromkeys(self.sums, "numeric")}
        system.copy(self.source, SQL.at_source(self, types, window), "source_sums", types)
        subject.session.scratch("comparison", SQL.comparison(self, subject, window, system.is_ahead), ["day", "part"])
        findings: list[Finding] = []
        rows = map(_Sums._make, subject.session.rows(SQL.by_day()))
        for _, month in groupby(rows, lambda row: (row.measure, row.day.replace(day=1))):
            findings += self._judge(list(month))
        # One finding for a day, however many of its measures differ. A fault goes before what is due.
        return list({f.day: f for f in sorted(findings, key=lambda finding: not finding.awaits)}.values())

    def keep(self, subject: Subject, batch_id: str) -> None:
        subject.session.execute(SQL.keep(self, subject, _window(subject, "c", "day"), batch_id))

    def _judge(self, month: list[_Sums]) -> Iterable[Finding]:
        here, source, due = (sum(side, Decimal()) for side in zip(*(row[2:] for row in month), strict=True))
        if self._is_close(here, due) and self._is_close(here, source):
            return
        awaits = "the next sync" if self._is_close(here, due) else ""
        for row in month:
            if row.here != (row.source if awaits else row.due):
                cause = (
                    f"{row.measure} of {row.day:%Y-%m} is {here:,} here and {source:,} in the source, "
                    f"and of this day {row.here:,} and {row.source:,}"
                )
                figures = {f"{row.measure} here": str(row.here), f"{row.measure} in the source": str(row.source)}
                yield Finding(self, row.day, 1, f"{row.measure}:{row.here - row.source}", figures, (), cause, awaits)

    def _is_close(self, here: Decimal, there: Decimal) -> bool:
        return abs(here - there) <= max(self.within_share * abs(there), self.within_amount)


def _window(subject: Subject, alias: str, column: str | None = None) -> str:
    """In a load, the whole months of the days under check. In an audit, all time."""
    if subject.expected:
        return "true"
    firsts = {day.replace(day=1) for day in subject.days - {NO_DAY}}
    days = (day for first in firsts for n in range(31) if (day := first + timedelta(n)).month == first.month)
    return on_days(column or subject.day, alias, days)
