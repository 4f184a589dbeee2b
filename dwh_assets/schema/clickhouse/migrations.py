"""The ClickHouse half of the schema: its migrations, and the next one drafted from the table files."""

from collections.abc import Iterator

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.catalog.rebuildable import is_rebuildable
from dwh_assets.schema.clickhouse.drift import RECORD, differences, objects, pending_in_clickhouse
from dwh_assets.schema.clickhouse.losses import destructive
from dwh_assets.schema.consent import Consent
from dwh_assets.schema.draft import Step, by_table, missing_layers
from dwh_assets.schema.drift import Difference
from dwh_assets.schema.migrations import Migration
from resources.clickhouse.cluster import refuse_other_cluster, run_ddl
from resources.clickhouse.session import ClickHouseError, ClickHouseSession
from resources.clickhouse.sql import listed, literal, quote, statements
from resources.clickhouse.store import ON_CLUSTER, Store, create, create_database, create_distributed, create_local
from resources.errors import DwhError, UsageError

_UNDO = "drop what it creates or adds, last first, and restore from a backup what it drops or retypes."


def migrate_clickhouse(session: ClickHouseSession, catalog: Catalog, consent: Consent) -> Iterator[Migration]:
    """Applies the pending migrations. ClickHouse has no transactions, so one that is cut short runs again whole."""
    if not session.exists(RECORD.dist):
        refuse_other_cluster(session, RECORD.dist)
        run_ddl(session, create(RECORD))
    for migration in pending_in_clickhouse(session, catalog.folder):
        consent.use_for(str(migration), _losses(session, migration, catalog))
        try:
            run_ddl(session, migration.text)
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
    found = list(differences(session, [t for t in catalog.of_kind(ClickHouseTable) if not is_rebuildable(t, catalog)]))
    for layer in missing_layers(found):
        yield Step(create_database(layer), _UNDO)
    for table, own in by_table(found, ClickHouseTable):
        stores = objects(table)
        yield from (_mend(difference, stores[difference.name]) for difference in own if difference.name in stores)
        if table.view:
            select = f"SELECT {listed(table.stored)}\nFROM {table.rows}"
            yield Step(f"CREATE OR REPLACE VIEW {table.view} {ON_CLUSTER} AS\n{select};", _UNDO)


def _mend(difference: Difference, store: Store) -> Step:
    name, actual, declared = difference.name, difference.actual, difference.declared
    if difference.column is None and actual is None:
        return Step(create_local(store) if name == store.rep else create_distributed(store), _UNDO)
    if difference.column is None:
        lost = "" if store.is_scratch else f"{difference}; copy its rows elsewhere first"
        return Step(f"DROP TABLE IF EXISTS {name} {ON_CLUSTER} SYNC;\n{create_local(store)}", _UNDO, lost)
    alter, column = f"ALTER TABLE {name} {ON_CLUSTER}", quote(difference.column)
    if actual is None:
        names = list(store.columns)
        place = f"AFTER {quote(names[n - 1])}" if (n := names.index(difference.column)) else "FIRST"
        change = f"ADD COLUMN IF NOT EXISTS {column} {declared} {place}"
    else:
        change = f"MODIFY COLUMN {column} {declared}" if declared else f"DROP COLUMN IF EXISTS {column}"
    return Step(f"{alter} {change};", _UNDO, "" if name == store.dist or store.is_scratch else difference.loss)
