"""The next migration, drafted from the difference between the table files and the schema."""

import json
from collections.abc import Iterator, Sequence

from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.schema.drift import Difference
from resources.sql import quote


def statements(differences: Sequence[Difference]) -> Iterator[str]:
    for layer in dict.fromkeys(d.table.layer for d in differences if d.column is None):
        yield f"CREATE SCHEMA IF NOT EXISTS {quote(layer)};"
    for difference in differences:
        if difference.column is None:
            yield _create(difference.table)


def _create(table: WarehouseTable) -> str:
    columns = ",\n".join(f"    {_definition(table, name)}" for name in table.stored)
    storage = f"storage({json.dumps(table.storage)}, {json.dumps(table.distribution)})"
    return f"CREATE TABLE {table.relation} (\n{columns}\n) {{{{ {storage} }}}};"


def _definition(table: WarehouseTable, name: str) -> str:
    joined = {*table.key, *(c for one in table.references for c in one.columns), *(i[0] for i in table.header.indexes)}
    type_name = table.stored[name].type
    # Keys compare byte by byte, which is several times faster and does not change with the system's locales.
    return f"{quote(name)} {type_name}" + (' COLLATE "C"' if type_name == "text" and name in joined else "")
