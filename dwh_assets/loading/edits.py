"""What an edit of a table's file means for the rows that it has published."""

import hashlib
import json
from collections.abc import Collection
from datetime import date
from functools import partial

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.rebuildable import is_rebuildable
from dwh_assets.catalog.table import Table
from dwh_assets.loading.state.ledger import Ledger, Write, write_fact
from resources.postgres.session import Session


def days_that_must_pass(table: Table, catalog: Catalog, ledger: Ledger) -> Collection[date]:
    """Readers of a rebuildable table see its old SELECT's rows or its new one's, and never some days of each.

    A day that is held already may keep the old SELECT's rows, but not once the table has another shape.
    """
    good = {day: record for day, record in ledger.days(table.name).items() if record.rows}
    if table.built_in:
        return good.keys()
    if ledger.is_current(table) or not is_rebuildable(table, catalog):
        return ()
    is_edited = select_on_record(ledger, table.name) not in (None, "", _digest(table))
    return {day for day, record in good.items() if is_edited and record.state != "held"}


def note_definition(session: Session, table: Table, catalog: Catalog, ledger: Ledger) -> None:
    """A table that cannot be rebuilt has an empty digest, which still tells so once its file has changed or gone."""
    digest = _digest(table) if is_rebuildable(table, catalog) else ""
    if select_on_record(ledger, table.name) != digest:
        write_fact(session, f"select of {table.name}", digest)
    if personal_on_record(ledger, table.name) != (personal := catalog.personal(table) & table.stored.keys()):
        write_fact(session, f"personal in {table.name}", json.dumps(sorted(personal)))


def personal_on_record(ledger: Ledger, name: str) -> set[str]:
    """The published table's personal columns, which its edited file may no longer call so."""
    return set(json.loads(ledger.fact(f"personal in {name}") or "[]"))


def select_on_record(ledger: Ledger, name: str) -> str | None:
    return ledger.fact(f"select of {name}")


def is_built_from_edited(table: Table, catalog: Catalog, ledger: Ledger) -> bool:
    """Whether the table's file, or one that it is built from, has changed since its last load that was not held."""
    if known := ledger.fact(f"files of {table.name}"):
        return known != _files(table, catalog, ledger)
    return not ledger.is_current(table)


def note_files(table: Table, catalog: Catalog, ledger: Ledger, is_held: bool) -> Write:
    return partial(
        write_fact, name=f"files of {table.name}", value="held" if is_held else _files(table, catalog, ledger)
    )


def _files(table: Table, catalog: Catalog, ledger: Ledger) -> str:
    versions = [ledger.table(name).version for name in sorted(catalog.built_from(table.inputs))]
    return hashlib.sha256(str([table.version, *versions]).encode()).hexdigest()[:16]


def _digest(table: Table) -> str:
    return hashlib.sha256((table.query.text.strip() if table.query else "").encode()).hexdigest()[:16]
