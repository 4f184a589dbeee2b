"""Runs every SELECT and rule of the table files on no rows. It needs no source, and changes nothing."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from asset_checks.check import Phase
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.table import SelectTable, WarehouseTable
from dwh_assets.catalog.unstored import ExternalTable
from dwh_assets.loading.outputs.warehouse.subject import subject_of
from dwh_assets.loading.outputs.warehouse.writer import Candidate
from dwh_assets.loading.scope import EVERYTHING
from dwh_assets.loading.selector import Selector
from dwh_assets.schema.draft import create_table
from resources.postgres.session import Session, StatementError
from resources.sql import NO_DAY, quote


def in_temporary_tables(catalog: Catalog, names: Collection[str]) -> Catalog:
    return catalog.moved({name: f"pg_temp.{quote(f'aside_{n}')}" for n, name in enumerate(sorted(names))})


def mistakes_on_no_rows(session: Session, catalog: Catalog, names: Collection[str]) -> list[str]:
    """Returns a message for each statement of those tables that the warehouse refuses."""
    # An external table may be missing here, as in CI. What reads it cannot be tried then.
    unseen = {t.name for t in catalog.of_kind(ExternalTable) if not session.exists(t.relation)}
    tables = [t for t in catalog.of_kind(WarehouseTable) if t.name in names and not unseen & {t.name, *t.reads}]
    empty = in_temporary_tables(
        catalog, {n for t in tables for n in (t.name, *t.reads) if catalog.get(n, WarehouseTable).is_stored}
    )
    mistakes = []
    with session.savepoint():
        for name in empty.places:
            session.execute(create_table(empty.get(name, WarehouseTable), session.dialect))
        for table in tables:
            for what, select in _statements(empty, empty.get(table.name, WarehouseTable)):
                try:
                    with session.savepoint():
                        session.execute(f"SELECT * FROM ({select}) AS tried LIMIT 0")
                except StatementError as error:
                    mistakes.append(f"{table.file}: {what} cannot run: {error.cause}.")
        session.undo()
    return mistakes


def _statements(catalog: Catalog, table: WarehouseTable) -> Iterator[tuple[str, str]]:
    selector = Selector(catalog, table)
    if isinstance(table, SelectTable):
        yield "the SELECT", selector.within(table.query, EVERYTHING)
    elif not table.is_stored:
        yield from [("the SELECT", selector.resolve(table.query.text))] if table.query else []
        return
    subject = replace(subject_of(selector, Candidate(table.relation, table.relation)), days=frozenset({NO_DAY}))
    for check in checks_of(table, catalog):
        if check.category != "structural" and check.phase != Phase.AUDIT and (bad_rows := check.bad_rows(subject)):
            yield f"the check {check.name}", bad_rows
