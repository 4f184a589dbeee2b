"""Table files whose rows the loader does not store: views, inline queries, and the tables that other tools load."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

from dwh_assets.analysis.query import Query
from dwh_assets.catalog.header import Column, SelectColumn, WarehouseColumn, WarehouseHeader
from dwh_assets.catalog.table import WarehouseTable
from resources.postgres.dialect import Distribution, Index

_OF_STORED_TABLES = ("partition", "distributed_by", "storage", "indexes", "settings")


class UnstoredHeader(WarehouseHeader):
    description: str = ""
    key: tuple[str, ...] = ()
    columns: dict[str, WarehouseColumn] = {}  # noqa: RUF012


class ExternalHeader(UnstoredHeader):
    external: Literal["true"]


class ViewHeader(UnstoredHeader):
    materialized: Literal["view", "inline"]
    columns: dict[str, SelectColumn] = {}  # type: ignore[assignment]  # noqa: RUF012


@dataclass(frozen=True, eq=False)
class UnstoredTable(WarehouseTable):
    """No load can keep its rows from their readers, so its checks run only in an audit."""

    is_stored: ClassVar[bool] = False

    @cached_property
    def added(self) -> dict[str, Column]:
        return {}

    @property
    def distribution(self) -> Distribution:
        return "replicated"

    @property
    def indexes(self) -> list[Index]:
        return []

    def mistakes(self) -> Iterator[str]:
        """What its file shows by itself."""
        for key in filter(self.header.model_fields_set.__contains__, _OF_STORED_TABLES):
            yield f"remove {key}, which is for a table whose rows the loader stores"


@dataclass(frozen=True, eq=False)
class ExternalTable(UnstoredTable):
    @property
    def lists_columns(self) -> bool:
        return bool(self.header.columns)

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.query:
            yield "an external table has no SELECT, because another tool fills it"
        if self.header.grants:
            yield "remove grants, because an external table's owner gives them"


@dataclass(frozen=True, eq=False)
class ViewTable(UnstoredTable):
    """Its SELECT has been put into its readers, so they follow the changes of the tables under it."""

    header: ViewHeader
    query: Query

    @property
    def is_inline(self) -> bool:
        return self.header.materialized == "inline"

    @property
    def lists_columns(self) -> bool:
        return False

    def mistakes(self) -> Iterator[str]:
        yield from super().mistakes()
        if self.query is None:
            raise ValueError("the SELECT after the header is missing")
        if self.header.columns and self.query.tree.is_star:
            yield "name the SELECT's columns instead of *, or leave `columns` out"
        elif self.header.columns and len({*filter(None, self.query.outputs)}) < len(self.query.tree.selects):
            yield "each column of the SELECT needs a name of its own; add AS"
        for name, column in self.header.columns.items():
            if name not in self.query.outputs:
                yield f"the SELECT does not return the column {name}"
            if column.personal:
                yield f"columns.{name}: write `personal` in the table that the value comes from; it reaches all readers"
        if self.is_inline and (self.header.checks or self.references or self.header.not_empty or self.header.grants):
            yield "an inline query has no checks and no grants, because it never runs by itself; make it a view"
