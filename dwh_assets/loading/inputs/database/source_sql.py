"""The queries that a source table's file stands for, as the source runs them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import SOURCE_DAY, SOURCE_HASH, SourceTable
from resources.postgres.session import Session
from resources.postgres.source import row_hash
from resources.sql import NO_DAY, literal, quote, spans

# A moment past this, such as `infinity`, gives no day.
_END_OF_DAYS = "'9999-01-01'"
# Where the clocks go back at 01:00, midnight comes twice, and PostgreSQL means the second.
_MIDNIGHTS = """
SELECT day, (CASE WHEN (day::timestamptz - interval '1 hour')::date = day THEN day::timestamptz - interval '1 hour'
    ELSE day::timestamptz END)::text
FROM unnest(%s::date[]) AS day
"""


@dataclass(frozen=True)
class SourceSql:
    table: SourceTable
    catalog: Catalog

    @cached_property
    def chain(self) -> list[SourceTable]:
        """The table, and those that it is dated through."""
        chain = [self.table]
        while parent := chain[-1].header.dated_through:
            chain.append(self.catalog.get(parent, SourceTable))
        return chain

    @property
    def own_rows(self) -> str:
        return f"({self.table.query.as_written().lstrip()}) AS s0"

    @cached_property
    def _dated_rows(self) -> str:
        joins = [self.own_rows]
        for n, (child, parent) in enumerate(zip(self.chain, self.chain[1:], strict=False)):
            reference = child.dating_reference
            pairs = zip(reference.columns, self.catalog.referred(reference), strict=True)
            on = " AND ".join(f"s{n}.{quote(own)} = s{n + 1}.{quote(other)}" for own, other in pairs)
            joins.append(f"LEFT JOIN ({parent.query.as_written().lstrip()}) AS s{n + 1} ON {on}")
        return "\n".join(joins)

    @property
    def _moment(self) -> str:
        column = self.chain[-1].header.partition
        return f"s{len(self.chain) - 1}.{quote(column)}" if column else "now()"

    @property
    def _day(self) -> str:
        return (
            f"CASE WHEN {self._moment} < {_END_OF_DAYS} THEN {self._moment}::date END"
            if self.table.day
            else "NULL::date"
        )

    @property
    def _hash(self) -> str:
        return row_hash([(f"s0.{quote(name)}", column.type) for name, column in self.table.header.columns.items()])

    def total(self) -> str:
        """The table's fingerprint, without a join, and its first day if it has a moment of its own."""
        first = f"min({self._moment})::date::text" if self.table.header.partition else "NULL"
        return f"SELECT count(*), coalesce(sum({self._hash}), 0), {first} FROM {self.own_rows}"

    def fingerprints(self, where: str) -> str:
        return f"SELECT {self._day}, count(*), sum({self._hash}) FROM {self._dated_rows} WHERE {where} GROUP BY 1"

    def extract(self, where: str, stamps: Mapping[str, str] | None = None) -> str:
        """The staged columns, in their order and of their types."""
        values = {name: f"s0.{quote(name)}::text" for name in self.table.header.columns}
        moment = f"{self._moment}::timestamptz"
        values |= {"src_created_at_ts": moment, SOURCE_DAY: self._day, SOURCE_HASH: self._hash, **(stamps or {})}
        outputs = ", ".join(f"{value} AS {quote(name)}" for name, value in values.items())
        return f"SELECT {outputs} FROM {self._dated_rows} WHERE {where}"

    def on_days(self, days: Collection[date], source: Session) -> str:
        if not self.table.day:
            return str(NO_DAY in days)
        windows = spans(days)
        bounds = {day: str(day) for window in windows for day in window}
        root = self.chain[-1].header
        if root.columns[root.partition or ""].type.startswith(("timestamptz", "timestamp with time")):
            bounds = dict(source.rows(_MIDNIGHTS, [list(bounds)]))
        terms = [
            f"{self._moment} >= {literal(bounds[a])} AND {self._moment} < {literal(bounds[b])}" for a, b in windows
        ]
        return " OR ".join(terms + [f"({self._moment} < {_END_OF_DAYS}) IS NOT TRUE"] * (NO_DAY in days)) or "false"
