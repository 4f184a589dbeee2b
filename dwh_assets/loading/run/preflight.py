"""What must hold before a run writes any table."""

from collections.abc import Collection

from dwh_assets.catalog.clickhouse.messages import MessageTable
from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.run.turn import Turn
from dwh_assets.loading.state import pairing
from dwh_assets.schema.clickhouse import drift as clickhouse_drift
from dwh_assets.schema.drift import differences, refuse_drift, refuse_misread_money
from resources.errors import UsageError


def refuse_unless_loadable(turn: Turn, names: Collection[str]) -> None:
    catalog = turn.catalog
    turn.engines.settings.first_day()
    needed = {*names, *(other for name in names for other in catalog[name].reads)}
    tables = [table for table in catalog.of_kind(WarehouseTable) if table.name in needed]
    with turn.pool.session({}) as session:
        refuse_drift("The schema", list(differences(session, tables)))
        refuse_misread_money(session, tables)
    if any(isinstance(catalog[name], ClickHouseTable) for name in names):
        parsers = (table for table in catalog.of_kind(MessageTable) if table.name in names)
        _refuse_drift_in_clickhouse(
            turn, needed.union(table.reject_tables(catalog.by_name)[0].name for table in parsers)
        )


def _refuse_drift_in_clickhouse(turn: Turn, names: Collection[str]) -> None:
    """The session stays open until the turn ends, so that the embedded engine starts only once."""
    session = turn.cleanup.enter_context(turn.engines.clickhouse.session())
    if behind := clickhouse_drift.pending_in_clickhouse(session, turn.catalog.folder):
        raise UsageError(f"ClickHouse lacks migration {behind[0]}. Run dwh migrate.")
    found = list(clickhouse_drift.differences(session, turn.catalog.of_kind(ClickHouseTable)))
    if migrated := clickhouse_drift.identity(session):
        pairing.verify(turn.ledger, migrated)
    refuse_drift("ClickHouse", [difference for difference in found if difference.table.name in names])
