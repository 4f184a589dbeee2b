"""The ClickHouse half of the schema: its migrations, and the next one drafted from the table files."""

from collections.abc import Iterator

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.clickhouse.table import ClickHouseTable, Store
from dwh_assets.schema.clickhouse_drift import RECORD, differences, objects, pending_in_clickhouse
from dwh_assets.schema.clickhouse_losses import destructive
from dwh_assets.schema.consent import Consent
from dwh_assets.schema.draft import Step, by_table, missing_layers
from dwh_assets.schema.drift import Difference
from dwh_assets.schema.migrations import Migration
from resources.clickhouse.cluster import refuse_other_cluster, with_existing_uuid
from resources.clickhouse.session import ClickHouseError, ClickHouseSession
from resources.clickhouse.sql import listed, literal, quote, statements
from resources.errors import DwhError, UsageError

_ON = "{{ on_cluster }}"
_UNDO = "drop what it creates or adds, last first, and restore from a backup what it drops or retypes."


def migrate_clickhouse(session: ClickHouseSession, catalog: Catalog, consent: Consent) -> Iterator[Migration]:
    """Applies the pending migrations. ClickHouse has no transactions, so one that is cut short runs again whole."""
    if not session.exists(RECORD.dist):
        refuse_other_cluster(session, RECORD.dist)
        _run(session, "\n".join([_create_database("meta"), _create_local(RECORD), _create_distributed(RECORD)]))
    for migration in pending_in_clickhouse(session, catalog.folder):
        consent.use_for(str(migration), _losses(session, migration, catalog))
        try:
            _run(session, migration.text)
        except (ClickHouseError, UsageError) as error:
            raise DwhError(
                f"Migration {migration} failed: {str(error).rstrip('.')}. Its earlier statements stay applied. "
                "Correct it, so that those can run twice, and run dwh migrate."
            ) from None
        values = f"{migration.number}, {literal(migration.path.name)}, {literal(migration.checksum)}, now64(6)"
        session.execute(f"INSERT INTO {RECORD.dist} SELECT {values}")
        session.await_replicas(RECORD.rep)
        yield migration


def _losses(session: ClickHouseSession, migration: Migration, catalog: Catalog) -> list[str]:
    scratch = {store.rep for table in catalog.of_kind(ClickHouseTable) for store in table.stores if store.is_scratch}
    try:
        found = destructive(session, statements(session.layout.render(migration.text)), scratch)
        return [f"runs {statement}" for statement in found]
    except (ClickHouseError, UsageError) as error:
        raise DwhError(f"Migration {migration} failed, and changed nothing: {error}") from None


def draft(session: ClickHouseSession, catalog: Catalog) -> Iterator[Step]:
    """Yields the steps of the next migration."""
    if behind := pending_in_clickhouse(session, catalog.folder):
        raise UsageError(f"Migration {behind[0]} is not applied. Run dwh migrate before drafting another.")
    found = list(differences(session, catalog.of_kind(ClickHouseTable)))
    for layer in missing_layers(found):
        yield Step(_create_database(layer), _UNDO)
    for table, own in by_table(found, ClickHouseTable):
        stores = objects(table)
        yield from (_mend(difference, stores[difference.name]) for difference in own if difference.name in stores)
        if table.view:
            select = f"SELECT {listed(table.stored)}\nFROM {table.rows}"
            yield Step(f"CREATE OR REPLACE VIEW {table.view} {_ON} AS\n{select};", _UNDO)


def _run(session: ClickHouseSession, script: str) -> None:
    for statement in statements(session.layout.render(script)):
        session.execute(with_existing_uuid(session, statement))


def _mend(difference: Difference, store: Store) -> Step:
    name, actual, declared = difference.name, difference.actual, difference.declared
    if difference.column is None and actual is None:
        return Step(_create_local(store) if name == store.rep else _create_distributed(store), _UNDO)
    if difference.column is None:
        lost = "" if store.is_scratch else f"{difference}; copy its rows elsewhere first"
        return Step(f"DROP TABLE IF EXISTS {name} {_ON} SYNC;\n{_create_local(store)}", _UNDO, lost)
    alter, column = f"ALTER TABLE {name} {_ON}", quote(difference.column)
    if actual is None:
        names = list(store.columns)
        place = f"AFTER {quote(names[n - 1])}" if (n := names.index(difference.column)) else "FIRST"
        change = f"ADD COLUMN IF NOT EXISTS {column} {declared} {place}"
    else:
        change = f"MODIFY COLUMN {column} {declared}" if declared else f"DROP COLUMN IF EXISTS {column}"
    return Step(f"{alter} {change};", _UNDO, "" if name == store.dist or store.is_scratch else difference.loss)


def _create_database(name: str) -> str:
    return f"CREATE DATABASE IF NOT EXISTS {name} {_ON};"


def _create_local(store: Store) -> str:
    columns = ",\n".join(f"    {quote(name)} {type_name}" for name, type_name in store.columns.items())
    settings = ", ".join(f"{name} = {value}" for name, value in store.settings.items())
    clauses = [
        f"CREATE TABLE IF NOT EXISTS {store.rep} {_ON} " + (f"AS {store.like}" if store.like else f"(\n{columns}\n)"),
        f'ENGINE = {{{{ engine("{store.engine}") }}}}',
        store.partition_by and f"PARTITION BY {store.partition_by}",
        f"ORDER BY ({listed(store.order_by)})" if store.order_by else "ORDER BY tuple()",
        settings and f"SETTINGS {settings}",
    ]
    return "\n".join(filter(None, clauses)) + ";"


def _create_distributed(store: Store) -> str:
    database, local = map(literal, store.rep.split("."))
    engine = f"Distributed({{{{ cluster }}}}, {database}, {local}, {store.shard_by})"
    return f"CREATE TABLE IF NOT EXISTS {store.dist} {_ON} AS {store.rep}\nENGINE = {engine};"
