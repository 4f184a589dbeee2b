"""Tables whose days are built in a stage and swapped in: summaries, and copies of the warehouse's tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from pydantic import Field

from asset_checks.check import Check
from asset_checks.figures import CopyMatchesSource, ValuesFit
from asset_checks.keys import UniqueKey
from asset_checks.reconciliation import AlwaysAddsUp
from asset_checks.rules import Predicate
from dwh_assets.analysis.query import Query, is_select, parse
from dwh_assets.catalog.clickhouse.table import ClickHouseHeader, ClickHouseTable, stamps
from dwh_assets.catalog.header import CheckName, Column, Names, Totals
from dwh_assets.catalog.table import Table, WarehouseTable
from resources.clickhouse.store import Store, hashed
from resources.clickhouse.values import can_be_filled
from resources.errors import UsageError


class SwappedHeader(ClickHouseHeader):
    key: Names
    sharded_by: Names | None = None
    checks: dict[CheckName, str] = Field(default_factory=dict)


class CopyHeader(SwappedHeader):
    copy_of: str


class SummaryHeader(SwappedHeader):
    # Each day of the summary is computed from the same day of its inputs alone.
    same_days: bool = False
    adds_up: dict[CheckName, Totals] = Field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class SwappedTable(ClickHouseTable):
    header: SwappedHeader

    @cached_property
    def stored(self) -> dict[str, Column]:
        return {**self.header.columns, **stamps("The run that built the day", "When the day was built")}

    @property
    def store(self) -> Store:
        return Store(
            self.built_in or self.name, self.types, self.key, self.day_sql, hashed(self.header.sharded_by or self.key)
        )

    @property
    def has_days_of_inputs(self) -> bool:
        """Whether a change in a day of an input affects that day here, and no other."""
        return self.header.same_days if isinstance(self.header, SummaryHeader) else bool(self.day)

    @property
    def stores(self) -> tuple[Store, ...]:
        return self.store, self.store.stage()

    def own_mistakes(self, tables: Mapping[str, Table]) -> Iterator[str]:
        yield from super().own_mistakes(tables)
        columns = self.header.columns
        if self.day and (self.day not in self.key or columns[self.day].type not in ("Date", "Date32")):
            yield f"partition names {self.day}, which must be in the key and of type Date or Date32"
        for name in self.header.sharded_by or ():
            if name not in columns or columns[name].is_optional:
                yield f"sharded_by names {name}, which is not a required column"
        for name, rule in self.header.checks.items():
            if is_select(rule):
                yield f"checks.{name} is a SELECT; on ClickHouse a check is a condition on one row"

    def own_checks(self) -> Iterator[Check]:
        yield from (UniqueKey(), ValuesFit())
        yield from (Predicate(name=name, description=rule, rule=rule) for name, rule in self.header.checks.items())


@dataclass(frozen=True, eq=False)
class CopyTable(SwappedTable):
    header: CopyHeader

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.header.copy_of,)

    def own_mistakes(self, tables: Mapping[str, Table]) -> Iterator[str]:
        yield from super().own_mistakes(tables)
        source = tables[self.header.copy_of]
        if not isinstance(source, WarehouseTable):
            yield f"copy_of names {source.name}, which is not on Greenplum"
            return
        if not source.is_stored:
            yield f"copy_of names {source.name}, whose rows the loader does not store; copy a table that reads it"
            return
        yield from (f"{source.name} has no column {name}" for name in self.header.columns if name not in source.stored)
        for name, column in self.header.columns.items():
            if not can_be_filled(column.type):
                yield f"columns.{name}: a copy cannot fill {column.type} exactly; use String, for the value's text"
        if self.day not in (None, source.day):
            yield f"partition must be left out{f', or be {source.day}' if source.day else ''}, as in {source.name}"

    def own_checks(self) -> Iterator[Check]:
        yield from super().own_checks()
        yield CopyMatchesSource()


@dataclass(frozen=True, eq=False)
class SummaryTable(SwappedTable):
    has_select = True

    header: SummaryHeader
    query: Query

    @cached_property
    def totals(self) -> dict[str, Query]:
        try:
            return {name: parse(totals.to, self.dialect) for name, totals in self.header.adds_up.items()}
        except ValueError as error:
            raise UsageError(f"{self.name}: adds_up: {error}.") from None

    @cached_property
    def reads(self) -> tuple[str, ...]:
        return tuple(sorted({*self.inputs, *(name for query in self.totals.values() for name in query.tables)}))

    def own_mistakes(self, tables: Mapping[str, Table]) -> Iterator[str]:
        yield from super().own_mistakes(tables)
        columns = self.header.columns
        if self.query and sorted(self.query.outputs) != sorted(columns):
            yield f"the SELECT returns {', '.join(self.query.outputs)}, and `columns` has {', '.join(columns)}"
        for other in (tables[name] for name in self.reads):
            if not isinstance(other, ClickHouseTable):
                yield f"it reads {other.name}, which is on another engine; read a copy_of it"
            elif self.header.same_days and not (self.day and other.day):
                yield f"same_days needs days both here and in {other.name}"
            elif other.keep_days and not self.header.same_days:
                yield f"the rows of {other.name} expire, and a rebuild would lose their days; say same_days: true"
        for name, query in self.totals.items():
            needed = {*self.header.adds_up[name].sums, *filter(None, [self.day])}
            if not needed <= set(query.outputs) <= set(columns):
                yield f"adds_up.{name}.to must return {', '.join(sorted(needed))}, and only columns of this table"

    def own_checks(self) -> Iterator[Check]:
        yield from super().own_checks()
        for name, totals in self.header.adds_up.items():
            query = self.totals[name]
            yield AlwaysAddsUp(
                name=name,
                description=f"Each group has the same {', '.join(totals.sums)} as in: {totals.to}",
                query=totals.to,
                by=tuple(column for column in query.outputs if column not in totals.sums),
                sums=totals.sums,
                reads=query.tables,
            )
