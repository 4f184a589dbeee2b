"""Removes from the warehouse's own records what nothing will read again. It never touches a table's rows."""

from dataclasses import dataclass

from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.run.turn import Turn
from dwh_assets.loading.state import change_log, results


@dataclass(frozen=True)
class Pruned:
    samples: int
    changed_rows: int
    publishes: int


def prune(turn: Turn, sample_days: int) -> Pruned:
    changed_rows = publishes = 0
    with turn.ledger.writing() as session:
        for table in turn.catalog:
            read_upto = change_log.read_upto(turn.ledger, turn.catalog, table.name)
            if isinstance(table, WarehouseTable):
                changed_rows += change_log.forget_rows(session, table, read_upto)
            publishes += change_log.forget_publishes(session, table.name, read_upto)
        samples = results.clear_samples(session, sample_days)
    return Pruned(samples, changed_rows, publishes)
