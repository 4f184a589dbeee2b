"""What must hold before a run writes any table."""

from collections.abc import Collection, Sequence
from functools import partial

from dwh_assets.catalog.clickhouse.messages import MessageTable
from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.catalog.rebuildable import is_rebuildable
from dwh_assets.catalog.table import Table, WarehouseTable
from dwh_assets.loading.edits import select_on_record
from dwh_assets.loading.rebuilds import divide, may_be_replaced, with_other_layout
from dwh_assets.loading.run.turn import Turn
from dwh_assets.loading.state import migrated, pairing
from dwh_assets.schema.clickhouse import drift as clickhouse_drift
from dwh_assets.schema.draft import missing_layers
from dwh_assets.schema.drift import differences, refuse_drift, refuse_misread_money
from resources.errors import UsageError
from resources.postgres.replacement import drop_retired
from resources.sql import quote


def tables_to_rebuild(turn: Turn, names: Collection[str]) -> frozenset[str]:
    """Raises unless the tables can be loaded. Returns those, and those that they read, which must be built anew."""
    catalog = turn.catalog
    turn.engines.settings.first_day()
    needed = {*names, *(other for name in names for other in catalog[name].reads)}
    rebuilds = _in_warehouse(turn, [table for table in catalog.of_kind(WarehouseTable) if table.name in needed])
    if any(isinstance(catalog[name], ClickHouseTable) for name in names):
        parsers = (table for table in catalog.of_kind(MessageTable) if table.name in names)
        rebuilds |= _in_clickhouse(
            turn, needed.union(table.reject_tables(catalog.by_name)[0].name for table in parsers)
        )
    for name in (name for name in rebuilds if turn.ledger.is_current(catalog[name])):
        with turn.ledger.writing(name) as session:
            migrated.mark_for_rebuild(session, name)
    return frozenset(rebuilds)


def _in_warehouse(turn: Turn, tables: Sequence[WarehouseTable]) -> set[str]:
    with turn.pool.session({}) as session:
        is_mended = partial(may_be_replaced, session, turn.catalog)
        found = list(differences(session, tables))
        rebuilds, left = divide(found, is_mended)
        refuse_drift("The schema", left)
        refuse_misread_money(session, tables)
        edited = (table for table in tables if not turn.ledger.is_current(table))
        rebuilds |= {table.name for table in with_other_layout(session, edited) if is_mended(table)}
        for layer in missing_layers(found):
            session.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(layer)}")
        session.commit()
        drop_retired(session)
    return rebuilds


def _in_clickhouse(turn: Turn, names: Collection[str]) -> set[str]:
    """The session stays open until the turn ends, so that the embedded engine starts only once."""
    session = turn.cleanup.enter_context(turn.engines.clickhouse.session())
    if behind := clickhouse_drift.pending_in_clickhouse(session, turn.catalog.folder):
        raise UsageError(f"ClickHouse lacks migration {behind[0]}. Run dwh migrate.")
    found = list(clickhouse_drift.differences(session, turn.catalog.of_kind(ClickHouseTable)))
    if identity := clickhouse_drift.identity(session):
        pairing.verify(turn.ledger, identity)

    def is_mended(table: Table) -> bool:
        return is_rebuildable(table, turn.catalog) and select_on_record(turn.ledger, table.name) != ""

    rebuilds, left = divide([difference for difference in found if difference.table.name in names], is_mended)
    refuse_drift("ClickHouse", left)
    return rebuilds
