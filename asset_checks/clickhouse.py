"""Checks of tables on ClickHouse."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from asset_checks.check import SAMPLE_ROWS, Check, Finding, sample_of
from resources.clickhouse.session import ClickHouseSession
from resources.clickhouse.sql import day_or_none, listed, quote
from resources.sql import Statements

SQL = Statements(__file__)
Figures = Mapping[date, Mapping[str, int | Decimal]]


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class ClickHouseSubject:
    session: ClickHouseSession
    # A subquery: the staged rows in a load, the published ones in an audit.
    rows: str
    key: tuple[str, ...]
    day: str | None
    # Turns a SELECT over ClickHouse tables into one over the days under check.
    resolve: Callable[[str], str] = str


@dataclass(frozen=True, kw_only=True)
class ClickHouseCheck(Check):
    def offenders(self, subject: ClickHouseSubject) -> str:
        """A SELECT of `_day`, as text, and of what identifies each offending row."""
        raise NotImplementedError

    def inspect(self, subject: ClickHouseSubject) -> list[Finding]:
        return [
            Finding(self, date.fromisoformat(day), rows, f"{rows}:{digest}", sample=tuple(map(sample_of, sample)))
            for day, rows, digest, sample in subject.session.rows(SQL.summary(self.offenders(subject), SAMPLE_ROWS))
        ]


@dataclass(frozen=True, kw_only=True)
class OnePerKey(ClickHouseCheck):
    always_blocks = True

    name: str = "unique_key"
    description: str = "No two rows have the same key."

    def offenders(self, subject: ClickHouseSubject) -> str:
        return str(SQL.repeated_keys(subject.rows, day_or_none(subject.day), listed(subject.key)))


@dataclass(frozen=True, kw_only=True)
class RowRule(ClickHouseCheck):
    """As in a CHECK constraint, NULL passes."""

    category = "business rule"

    rule: str

    def offenders(self, subject: ClickHouseSubject) -> str:
        return str(SQL.broken_rule(subject.rows, day_or_none(subject.day), self.rule))


@dataclass(frozen=True, kw_only=True)
class JoinsUp(ClickHouseCheck):
    """Each group has the same sums on both sides, and so has the whole."""

    category = "between layers"
    always_blocks = True

    query: str
    by: tuple[str, ...]
    sums: tuple[str, ...]

    def offenders(self, subject: ClickHouseSubject) -> str:
        by, sums = list(map(quote, self.by)), {quote(name): quote(f"{name}_expected") for name in self.sums}
        return str(SQL.full_join(subject.rows, subject.resolve(self.query), day_or_none(subject.day), by, sums))


@dataclass(frozen=True, kw_only=True)
class FiguresMatch(Check):
    """Compares each day's counts and sums, which the load takes in two places."""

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


COPY_MATCHES_SOURCE = FiguresMatch(
    name="copy_matches_source",
    description="Each day has as many rows as its source, and the same sum in every integer and decimal column.",
)
