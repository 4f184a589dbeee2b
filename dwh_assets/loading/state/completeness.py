"""Which tables are partial: they lack a day that is held or waiting, in them or in a table that they are built from."""

import hashlib

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.loading.state.ledger import Ledger, write_fact


def note_lineage(ledger: Ledger, catalog: Catalog) -> None:
    """Keeps meta.lineage, which the view meta.completeness reads, in step with the table files."""
    digest = hashlib.sha256(str(sorted((table.name, table.inputs) for table in catalog)).encode()).hexdigest()
    if ledger.fact("lineage") != digest:
        with ledger.writing() as session:
            session.execute("DELETE FROM meta.lineage")
            session.insert("meta.lineage", [(t.name, other) for t in catalog for other in catalog.built_from([t.name])])
            write_fact(session, "lineage", digest)


def partial_tables(ledger: Ledger) -> dict[str, str]:
    """Each such table, with the reason."""
    rows = ledger.read("SELECT table_name, reason, cardinality(days) - 1 FROM meta.completeness WHERE is_partial")
    return {
        name: why + f", and {more} more day{'s' * (more > 1)} held or waiting" * bool(more) for name, why, more in rows
    }


def why_partial(ledger: Ledger, catalog: Catalog, name: str) -> str | None:
    """Asks the view only if the ledger has a day that could make the table partial."""
    is_partial = any(map(ledger.unpublished_days, catalog.built_from([name])))
    return partial_tables(ledger).get(name) if is_partial else None
