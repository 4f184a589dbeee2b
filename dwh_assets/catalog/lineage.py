"""Which input columns each column of a table is computed from."""

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.query import name_of
from dwh_assets.catalog.table import Table


def column_lineage(table: Table, catalog: Catalog) -> dict[str, list[tuple[str, str]]]:
    """(table, column) pairs by column. SQL that sqlglot cannot trace has no lineage, and loads all the same."""
    if not table.query or not table.inputs:
        return {}
    schema: dict[str, dict[str, dict[str, str]]] = {}
    for name in table.inputs:
        layer, short = name.split(".")
        schema.setdefault(layer, {})[f'"{short}"'] = {f'"{column}"': "unknown" for column in catalog[name].stored}
    try:
        traced = lineage(None, table.query.tree, schema=schema, dialect=table.dialect, trim_selects=False)
    except SqlglotError:
        return {}
    return {
        output: sorted(
            {
                (name_of(leaf.expression), exp.to_column(leaf.name).name)
                for leaf in node.walk()
                if isinstance(leaf.expression, exp.Table) and name_of(leaf.expression) in table.inputs
            }
        )
        for output, node in traced.items()
    }
