"""Up to which day a sync has seen all of a table's source.

The ledger records only the days that a load has staged. Up to this day, one without a record has no rows. After it,
such a day has never been loaded.
"""

from collections.abc import Iterable
from datetime import date

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import Table
from dwh_assets.loading.state.ledger import Ledger, write_fact

_FACT = "synced through "


def synced_through(ledger: Ledger) -> dict[str, date]:
    """Of the dated tables that have no inputs."""
    rows = ledger.read("SELECT name, value FROM meta.facts WHERE name LIKE %s ORDER BY name", _FACT + "%")
    return {name.removeprefix(_FACT): date.fromisoformat(day) for name, day in rows}


def note_synced(ledger: Ledger, tables: Iterable[Table], today: date) -> None:
    """Records that these tables have all that their sources hold."""
    roots = [table.name for table in tables if table.day and not table.inputs]
    known = synced_through(ledger) if roots else {}
    if behind := [name for name in roots if known.get(name, date.min) < today]:
        with ledger.writing() as session:
            for name in behind:
                write_fact(session, _FACT + name, str(today))


def covered_until(ledger: Ledger, catalog: Catalog, name: str) -> date:
    """The last day that a sync has seen in every dated source of the table."""
    known, upstream = synced_through(ledger), (catalog[other] for other in catalog.built_from([name]))
    return min((known.get(t.name, date.min) for t in upstream if t.day and not t.inputs), default=date.max)
