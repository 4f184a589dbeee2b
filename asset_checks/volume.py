"""A closed day's row count against its trend."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from itertools import pairwise
from statistics import median
from typing import Self

from asset_checks.check import Check, Finding
from asset_checks.subject import Reader, Subject
from resources.source import Fingerprint
from resources.sql import NO_DAY

# Between 2.5, which is normal, and 3, which is not.
_FACTOR = 2.65
# With no other week to compare, a quiet day may be a weekend.
_FACTOR_WITHOUT_RHYTHM = 6
# Smaller counts swing that far by chance.
_FEW_ROWS = 30
_NEIGHBOURS = 5
_WEEKS_AROUND = [timedelta(weeks=n) for n in range(-4, 5)]
_RAMP = 1.3


@dataclass(frozen=True, kw_only=True)
class SteadyVolume(Check):
    category = "between layers"
    loads_only = True

    name: str = "steady_volume"
    description: str = "A closed day has about as many rows as the days around it lead one to expect."

    def find(self, reader: Reader, subject: Subject) -> list[Finding]:
        assert subject.source
        trend = Trend.of(subject.source.days, subject.source.today)
        findings = []
        for day in subject.days:
            if (expected := trend.broken_on(day)) is not None:
                rows = trend.counts[day]
                cause = f"{rows:,} rows where about {expected:,.0f} were expected"
                findings.append(Finding(self, day, rows, str(rows), {"rows": rows, "expected": expected}, cause=cause))
        return findings


class Trend:
    """The closed days from the source's first to its last."""

    def __init__(self, counts: Mapping[date, int], today: date) -> None:
        filled = [day for day, rows in counts.items() if rows] or [today]
        self.first, self.last = min(filled), max(filled)
        days = (self.first + timedelta(n) for n in range((min(self.last, today) - self.first).days + 1))
        self.counts = {day: counts.get(day, 0) for day in days if day < today}

    @classmethod
    def of(cls, fingerprints: Mapping[date, Fingerprint], today: date) -> Self:
        return cls({day: fingerprint.rows for day, fingerprint in fingerprints.items() if day != NO_DAY}, today)

    def broken_on(self, day: date) -> int | None:
        """The expected count, if the day is far from what the days before and the days after both suggest."""
        if day not in self.counts or day in (self.first, self.last):
            return None
        sides = [self._side(day, -1), self._side(day, 1)]
        if max(map(len, sides)) < 3:
            return None
        levels = [median(side) for side in sides if side] + [side[0] for side in sides if _is_ramp(side)]
        rhythm = self._rhythm(day, day)
        weights = [median(rhythm)] if len(rhythm) > 2 else [*rhythm, 1.0]
        low, high, rows = min(levels) * min(weights), max(levels) * max(weights), self.counts[day]
        if low >= _FEW_ROWS and rows * (_FACTOR if rhythm else _FACTOR_WITHOUT_RHYTHM) < low:
            return round(low)
        return round(high) if high >= _FEW_ROWS and rows > high * _FACTOR else None

    def _side(self, day: date, step: int) -> list[float]:
        """The nearest counts on one side, nearest first, with the weekly rhythm taken out."""
        near = (day + timedelta(step * n) for n in range(1, _NEIGHBOURS + 1))
        weighted = ((self.counts[d], self._rhythm(d, day)) for d in near if d in self.counts)
        return [rows / w for rows, rhythm in weighted if (w := median(rhythm) if len(rhythm) > 2 else 1)]

    def _rhythm(self, day: date, judged: date) -> list[float]:
        """How the same weekday compared with its own week, in the weeks around."""
        others = (day + weeks for weeks in _WEEKS_AROUND)
        return [self._ratios[other] for other in others if other != judged and other in self._ratios]

    @cached_property
    def _ratios(self) -> dict[date, float]:
        """Each inner day's count over the median of its week."""
        ratios = {}
        for day in self.counts.keys() - {self.first, self.last}:
            week = (self.counts.get(day + timedelta(n)) for n in range(-3, 4))
            if level := median(rows for rows in week if rows is not None):
                ratios[day] = self.counts[day] / level
        return ratios


def _is_ramp(side: list[float]) -> bool:
    steps = list(pairwise(side[:3]))
    return len(steps) == 2 and (all(a > b * _RAMP for a, b in steps) or all(b > a * _RAMP for a, b in steps))
