"""Asks the warehouse for the types that table files leave out."""

from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from dwh_assets.analysis.functions import plain_type
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.inference import with_types
from dwh_assets.catalog.lineage import Lineage
from dwh_assets.catalog.table import SelectTable, WarehouseTable
from dwh_assets.catalog.validation import mistakes_in
from dwh_assets.loading.selector import resolved, with_cure
from resources.errors import UsageError
from resources.postgres.catalog import result_types
from resources.postgres.session import Session, StatementError, is_refusal
from resources.sql import listed, quote

_described: WeakKeyDictionary[Catalog, Catalog] = WeakKeyDictionary()


class BadSelect(UsageError):
    """The warehouse cannot describe a table's SELECT, so a load of it would fail."""

    exit_status = 1


def described(catalog: Catalog, session: Session) -> Catalog:
    """The catalog with the type of every column. The tables need not exist, but the functions that they call must."""
    if not any(table.inferred for table in catalog.of_kind(SelectTable)):
        return catalog
    if catalog not in _described:
        tables = dict(catalog.by_name)
        lineage = Lineage(tables)
        for table in (table for table in catalog.of_kind(SelectTable) if table.inferred):
            try:
                tables[table.name] = typed = with_types(table, lineage, partial(_types, table, lineage, session))
                for mistake in mistakes_in(typed):
                    raise ValueError(mistake)
            except ValueError as error:
                raise BadSelect(f"{table.path.relative_to(catalog.folder.parent)}: {error}.") from None
        _described[catalog] = replace(catalog, by_name=tables, _calendars={})
    return _described[catalog]


def _types(table: SelectTable, lineage: Lineage, session: Session) -> dict[str, str]:
    stand_ins = {}
    for other in map(lineage.tables.__getitem__, table.inputs):
        if isinstance(other, WarehouseTable) and other.lists_columns:
            nulls = ", ".join(f"NULL::{column.type} AS {quote(name)}" for name, column in other.stored.items())
            stand_ins[other.name] = f"(SELECT {nulls} OFFSET 0)"
    try:
        select, names = resolved(table.query, lineage, stand_ins), lineage.column_names(table.query)
        types = result_types(session, f"SELECT * FROM ({select}) AS raw ({listed(names)})")
    except StatementError as error:
        if not is_refusal(error) and not error.is_bad_name:
            raise
        raise ValueError(f"the warehouse refuses the SELECT: {with_cure(error.cause, error, table, lineage)}") from None
    return {name: plain_type(spelled) for name, spelled in types.items()}
