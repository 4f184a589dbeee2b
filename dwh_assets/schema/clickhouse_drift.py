"""Where ClickHouse is behind its migrations, or differs from the table files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dwh_assets.catalog.clickhouse.table import ClickHouseTable, Store
from dwh_assets.schema.migrations import Migration, pending
from resources.clickhouse.session import ClickHouseError, ClickHouseSession
from resources.clickhouse.sql import among, literal
from resources.errors import UsageError

SERIES = "migrations/clickhouse"
RECORD = Store(
    "meta.migrations",
    {"number": "UInt32", "name": "String", "checksum": "String", "applied_at": "DateTime64(6, 'UTC')"},
    order_by=("number",),
    partition_by=None,
    shard_by="number",
)


@dataclass(frozen=True)
class Difference:
    """Of a column, or without one of the object's engine and keys. The side that lacks it has None."""

    table: ClickHouseTable
    # None for the table's view.
    store: Store | None
    name: str
    column: str | None = None
    declared: str | None = None
    actual: str | None = None

    @property
    def is_missing(self) -> bool:
        return self.column is None and self.actual is None

    def __str__(self) -> str:
        what = f"the column {self.name}.{self.column}" if self.column else f"the table {self.name}"
        if self.actual is None:
            return f"{what} is missing"
        if self.declared is None:
            return f"{what} is not in its table file"
        return f"{what} is {self.actual}, and its table file says {self.declared}"


def pending_in_clickhouse(session: ClickHouseSession, sql_folder: Path) -> list[Migration]:
    applied = session.rows(f"SELECT number, name, checksum FROM {RECORD.dist}") if session.exists(RECORD.dist) else []
    return pending(sql_folder / SERIES, {number: (name, checksum) for number, name, checksum in applied})


def identity(session: ClickHouseSession) -> str | None:
    """Tells one ClickHouse from another, or from the same one emptied: the moment of its first migration."""
    first = f"SELECT toString(applied_at) FROM {RECORD.dist} ORDER BY number LIMIT 1"
    return session.value(first) if session.exists(RECORD.dist) else None


def differences(session: ClickHouseSession, tables: Sequence[ClickHouseTable]) -> Iterator[Difference]:
    spelled, ours = _spellings(session, tables), among("database", {table.layer for table in tables})
    actual: dict[str, dict[str, str]] = {}
    columns = f"SELECT database || '.' || table, name, type FROM system.columns WHERE {ours} ORDER BY position"
    for name, column, type_name in session.rows(columns):
        actual.setdefault(name, {})[column] = type_name
    keys = f"SELECT database || '.' || name, engine, partition_key, sorting_key FROM system.tables WHERE {ours}"
    shapes = {name: _shape(*shape) for name, *shape in session.rows(keys)}

    def compare(table: ClickHouseTable, store: Store | None, name: str, types: Mapping[str, str]) -> list[Difference]:
        if name not in actual:
            return [Difference(table, store, name)]
        if store and name == store.rep:
            shape = _shape(store.engine, store.partition_by or "", ", ".join(store.order_by))
            if shape != shapes[name]:
                return [Difference(table, store, name, None, shape, shapes[name])]
        declared = {column: spelled[type_name] for column, type_name in types.items()}
        return [
            Difference(table, store, name, column, declared.get(column), actual[name].get(column))
            for column in declared | actual[name]
            if declared.get(column) != actual[name].get(column)
        ]

    for table in tables:
        for store in table.stores:
            yield from compare(table, store, store.rep, store.columns)
            yield from compare(table, store, store.dist, store.columns)
        if table.view:
            yield from compare(table, None, table.view, table.types)


def _shape(engine: str, partition_by: str, order_by: str) -> str:
    partition_by, order_by = (re.sub(r"^\((.*)\)$", r"\1", key.replace("`", "")) for key in (partition_by, order_by))
    by_day = f" PARTITION BY {partition_by}" if partition_by else ""
    return f"{re.sub('^(Replicated|Shared)', '', engine)}{by_day} ORDER BY ({order_by})"


def _spellings(session: ClickHouseSession, tables: Sequence[ClickHouseTable]) -> dict[str, str]:
    """Each declared type as the engine spells it."""
    users = {t: (table, name) for table in tables for store in table.stores for name, t in store.columns.items()}

    def spell(types: Sequence[str]) -> tuple[str, ...]:
        names = ", ".join(f"toTypeName(defaultValueOfTypeName({literal(t)}))" for t in types)
        return session.rows(f"SELECT {names}")[0]

    try:
        return dict(zip(users, spell(list(users)), strict=True))
    except ClickHouseError:
        for type_name, (table, column) in users.items():
            try:
                spell([type_name])
            except ClickHouseError as error:
                raise UsageError(f"{table.name}: the column {column} has a bad type: {error.cause}.") from None
        raise
