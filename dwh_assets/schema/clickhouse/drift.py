"""Where ClickHouse is behind its migrations, or differs from the table files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.schema.drift import Difference, compare
from dwh_assets.schema.migrations import Migration, compare_series
from resources.clickhouse.cluster import refuse_other_cluster
from resources.clickhouse.session import ClickHouseError, ClickHouseSession
from resources.clickhouse.sql import among
from resources.clickhouse.store import Store
from resources.errors import UsageError

SERIES = "migrations/clickhouse"
RECORD = Store(
    "meta.migrations",
    {"number": "UInt32", "name": "String", "checksum": "String", "applied_at": "DateTime64(6, 'UTC')"},
    order_by=("number",),
    partition_by=None,
    shard_by="number",
)


def pending_in_clickhouse(session: ClickHouseSession, sql_folder: Path) -> list[Migration]:
    """Returns the migrations that are not applied. Every load and migration asks this before it writes."""
    applied = []
    if session.exists(RECORD.dist):
        refuse_other_cluster(session, RECORD.dist)
        applied = session.rows(f"SELECT name, checksum FROM {RECORD.dist}")
    return compare_series(sql_folder / SERIES, dict(applied))[0]


def identity(session: ClickHouseSession) -> str | None:
    """Returns the moment of the first migration, which tells one ClickHouse from another, or from itself emptied."""
    first = f"SELECT toString(applied_at) FROM {RECORD.dist} ORDER BY applied_at LIMIT 1"
    return session.value(first) if session.exists(RECORD.dist) else None


def differences(session: ClickHouseSession, tables: Sequence[ClickHouseTable]) -> Iterator[Difference]:
    spelled, ours = _spellings(session, tables), among("database", {table.layer for table in tables})
    actual: dict[str, dict[str, str]] = {}
    columns = f"SELECT database || '.' || table, name, type FROM system.columns WHERE {ours} ORDER BY position"
    for name, column, type_name in session.rows(columns):
        actual.setdefault(name, {})[column] = type_name
    keys = f"SELECT database || '.' || name, engine, partition_key, sorting_key FROM system.tables WHERE {ours}"
    shapes = {name: _shape(*shape) for name, *shape in session.rows(keys)}

    for table in tables:
        for name, store in objects(table).items():
            shape = _shape(store.engine, store.partition_by or "", ", ".join(store.order_by))
            found = compare(table, name, {c: spelled[t] for c, t in store.columns.items()}, actual.get(name))
            # ClickHouse cannot change the type of a column in the key, except to add to an Enum.
            rekeyed = [d for d in found if d.column in store.order_by and d.actual and "Enum" not in d.actual]
            if name == store.rep and (rekeyed or shapes.get(name, shape) != shape):
                declared = shape + "".join(f" with {d.column} {d.declared}" for d in rekeyed)
                present = shapes[name] + "".join(f" with {d.column} {d.actual}" for d in rekeyed)
                found = [Difference(table, name, None, declared, present)]
            yield from found
        if table.view:
            yield from compare(
                table, table.view, {c: spelled[t] for c, t in table.types.items()}, actual.get(table.view)
            )


def objects(table: ClickHouseTable) -> dict[str, Store]:
    """Returns the names of the table's local and distributed tables, each with the store that it belongs to."""
    return {name: store for store in table.stores for name in (store.rep, store.dist)}


def _shape(engine: str, partition_by: str, order_by: str) -> str:
    partition_by, order_by = (re.sub(r"^\((.*)\)$", r"\1", key.replace("`", "")) for key in (partition_by, order_by))
    by_day = f" PARTITION BY {partition_by}" if partition_by else ""
    return f"{re.sub('^(Replicated|Shared)', '', engine)}{by_day} ORDER BY ({order_by})"


def _spellings(session: ClickHouseSession, tables: Sequence[ClickHouseTable]) -> dict[str, str]:
    """Returns each declared type as the engine spells it."""
    users = {t: (table, name) for table in tables for store in table.stores for name, t in store.columns.items()}

    try:
        return dict(zip(users, session.spell(users), strict=True))
    except ClickHouseError:
        for type_name, (table, column) in users.items():
            try:
                session.spell([type_name])
            except ClickHouseError as error:
                raise UsageError(f"{table.name}: the column {column} has a bad type: {error.cause}.") from None
        raise
