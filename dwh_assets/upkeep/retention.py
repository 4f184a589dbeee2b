"""Removes from the warehouse's own records what nothing will read again. It never touches a table's rows."""

from dataclasses import dataclass

from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.run.turn import Turn
from dwh_assets.loading.state.change_log import log_of
from dwh_assets.loading.state.ledger import bookkeeping

# The finding itself stays, with its counts and its query.
_CLEAR_SAMPLES = """
UPDATE dq.findings SET sample = '[]' WHERE checked_at < now() - %s * interval '1 day' AND sample::text <> '[]'
"""


@dataclass(frozen=True)
class Pruned:
    samples: int
    changed_rows: int
    publishes: int


def prune(turn: Turn, sample_days: int) -> Pruned:
    changed_rows = publishes = 0
    with turn.warehouse.session() as session:
        for table in turn.catalog:
            read_upto = turn.load_of(table.name).read_upto()
            if isinstance(table, WarehouseTable) and session.exists(log_of(table)):
                changed_rows += session.execute(f"DELETE FROM {log_of(table)} WHERE _seq <= {read_upto}")
            with bookkeeping(session):
                publishes += session.execute(
                    "DELETE FROM meta.publishes WHERE table_name = %s AND seq <= %s", [table.name, read_upto]
                )
        with bookkeeping(session):
            samples = session.execute(_CLEAR_SAMPLES, [sample_days])
    return Pruned(samples, changed_rows, publishes)
