"""Tells a hand edit on a day that is held or waiting from the changes that the day has yet to get.

Such a day differs from its SELECT anyway. So the ledger keeps a fingerprint of its rows as the loads have left them.
"""

from collections.abc import Collection
from datetime import date

from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.state.ledger import Ledger
from resources.postgres.session import Session
from resources.source import Fingerprint
from resources.sql import day_of, listed, on_days


def fingerprints(session: Session, table: WarehouseTable, days: Collection[date]) -> dict[date, Fingerprint]:
    hashed = f"hashtext(ROW({listed(table.compared, 'r')})::text)"
    rows = f"{table.live_rows} AS r WHERE {on_days(table.day, 'r', days)}"
    found = session.rows(f"SELECT {day_of(table.day, 'r')}, count(*), sum({hashed}) FROM {rows} GROUP BY 1")
    return dict.fromkeys(days, Fingerprint()) | {day: Fingerprint(count, int(total)) for day, count, total in found}


def is_edited(session: Session, table: WarehouseTable, ledger: Ledger, day: date) -> bool:
    """False for a day that was held back before such fingerprints were kept."""
    record = ledger.unpublished_days(table.name).get(day)
    if not record or (record.rows and record.source == Fingerprint()):
        return False
    return fingerprints(session, table, [day])[day] != record.source
