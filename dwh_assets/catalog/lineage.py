"""Which input columns each column of a table is computed from."""

from functools import cache

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage
from sqlglot.schema import MappingSchema

from dwh_assets.analysis.query import name_of
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import Table

_UNKNOWN = exp.DataType.build("unknown")


@cache
def _column_name(qualified: str) -> str:
    return exp.to_column(qualified).name


def column_lineage(table: Table, catalog: Catalog) -> dict[str, list[tuple[str, str]]]:
    """(table, column) pairs by column. SQL that sqlglot cannot trace has no lineage, and loads all the same."""
    if not table.query or not table.inputs:
        return {}
    columns: dict[str, dict[str, dict[str, exp.DataType]]] = {}
    for name in table.inputs:
        layer, short = name.split(".")
        columns.setdefault(layer, {})[short] = dict.fromkeys(catalog[name].stored, _UNKNOWN)
    schema = MappingSchema(dict(columns), dialect=table.dialect, normalize=False)
    try:
        traced = lineage(None, table.query.tree, schema=schema, dialect=table.dialect, trim_selects=False)
    except SqlglotError:
        return {}
    return {
        output: sorted(
            {
                (name_of(leaf.expression), _column_name(leaf.name))
                for leaf in node.walk()
                if isinstance(leaf.expression, exp.Table) and name_of(leaf.expression) in table.inputs
            }
        )
        for output, node in traced.items()
    }
