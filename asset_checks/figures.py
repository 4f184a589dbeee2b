"""Checks of counts and sums that a load takes itself, in two places."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from asset_checks.check import Check, Finding

Figures = Mapping[date, Mapping[str, int | Decimal]]


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass(frozen=True, kw_only=True)
class FiguresMatch(Check):
    category = "between layers"

    def compare(self, expected: Figures, found: Figures) -> list[Finding]:
        findings = []
        for day in sorted({*expected, *found}):
            due, got = expected.get(day, {}), found.get(day, {})
            pairs = {name: (got.get(name, 0), due.get(name, 0)) for name in {**due, **got}}
            if wrong := {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}:
                cause = "; ".join(f"{name}: {a:,} where {b:,} were expected" for name, (a, b) in wrong.items())
                rows = max(abs(int(a) - int(b)) for name, (a, b) in pairs.items() if not name.startswith("sum of"))
                figures = {name: f"{a} of {b}" for name, (a, b) in wrong.items()}
                findings.append(Finding(self, day, rows, digest_of(cause), figures, cause=cause))
        return findings

    def compare_counts(self, name: str, expected: Mapping[date, int], found: Mapping[date, int]) -> list[Finding]:
        return self.compare(*({day: {name: count} for day, count in side.items()} for side in (expected, found)))


COPY_MATCHES_SOURCE = FiguresMatch(
    name="copy_matches_source",
    description="Each day has as many rows as its source, and the same sum in every integer and decimal column.",
)
