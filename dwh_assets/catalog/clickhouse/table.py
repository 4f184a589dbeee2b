"""What all kinds of table on ClickHouse share."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, Literal

from pydantic import Field, StringConstraints

from dwh_assets.catalog.header import Column, Header
from dwh_assets.catalog.table import Table
from resources.clickhouse.sql import quote
from resources.clickhouse.store import LOAD_ID, LOAD_TS, Store
from resources.clickhouse.values import base_of, is_nullable

ColumnName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]


def stamps(who: str, when: str) -> dict[str, Column]:
    """Returns the two columns that the loader adds to every table, with those descriptions."""
    return {LOAD_ID: Column(type="String", doc=who), LOAD_TS: Column(type="DateTime64(3, 'UTC')", doc=when)}


class ClickHouseColumn(Column):
    """A column is required unless its type is Nullable."""

    type: Annotated[str, StringConstraints(pattern=r"^[A-Z]\w*(\([\w ,'()/=+-]*\))?$")]
    required: None = None
    references: None = None
    may_arrive_late: Literal[False] = False

    @property
    def is_optional(self) -> bool:
        return is_nullable(self.type)

    @property
    def base(self) -> str:
        """The type without LowCardinality and Nullable."""
        return base_of(self.type)


class ClickHouseHeader(Header):
    engine: Literal["clickhouse"]
    columns: dict[ColumnName, ClickHouseColumn] = Field(min_length=1)  # type: ignore[assignment]


@dataclass(frozen=True, eq=False)
class ClickHouseTable(Table):
    engine = "clickhouse"
    dialect = "clickhouse"
    database = "ClickHouse"
    has_select: ClassVar[bool] = False
    has_view: ClassVar[bool] = True

    header: ClickHouseHeader

    @property
    def store(self) -> Store:
        raise NotImplementedError

    @property
    def stores(self) -> tuple[Store, ...]:
        return (self.store,)

    @property
    def view(self) -> str | None:
        return f"{self.name}_v" if self.has_view else None

    @property
    def rows(self) -> str:
        """The SQL after FROM that reads the published rows, once each."""
        return self.store.dist + " FINAL" * (self.store.engine == "ReplacingMergeTree")

    @property
    def day_sql(self) -> str | None:
        return f"toDate({LOAD_TS})" if self.day == LOAD_TS else self.day and quote(self.day)

    @property
    def keep_days(self) -> int | None:
        """How many days after its own a row expires, or None if it never does."""
        return None

    @cached_property
    def types(self) -> dict[str, str]:
        return {name: column.type for name, column in self.stored.items()}

    def own_mistakes(self, tables: Mapping[str, Table]) -> Iterator[str]:
        if self.has_select != bool(self.query):
            yield "the SELECT after the header is missing" if self.has_select else "this kind of table has no SELECT"
        for name in self.key:
            if name in self.header.columns and self.header.columns[name].is_optional:
                yield f"key names {name}, which is Nullable"
        for store in self.stores[1:]:
            if store.name in tables:
                yield f"it is staged in {store.name}, which is the name of another table"
