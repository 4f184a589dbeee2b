"""A mart's sums against those that the source system gives itself, month by month."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from asset_checks.check import Check, Finding
from asset_checks.subject import Reader, Subject

# The scratch table in which the load has put both sides.
COMPARISON = "comparison"
_BY_DAY = f"""
SELECT day, measure, coalesce(sum(warehouse), 0), coalesce(sum(source), 0), sum(due)
FROM {COMPARISON} GROUP BY measure, day ORDER BY measure, day
"""


class _Sums(NamedTuple):
    """One measure on one day. `due` is as much of the source's sum as has been extracted so far."""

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

    @property
    def summed(self) -> tuple[str, ...]:
        return self.sums

    def find(self, reader: Reader, subject: Subject) -> list[Finding]:
        findings: list[Finding] = []
        rows = map(_Sums._make, reader.query(_BY_DAY))
        for _, month in groupby(rows, lambda row: (row.measure, row.day.replace(day=1))):
            findings += self._judge(list(month))
        # One finding for a day, however many of its measures differ. A fault goes before what is due.
        return list({f.day: f for f in sorted(findings, key=lambda finding: not finding.awaits)}.values())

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
