"""`dwh explain`: what a change of each input recomputes."""

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.impact import explanation, inferred_indexes
from dwh_assets.catalog.table import SelectTable
from resources.errors import UsageError


def show_explanation(catalog: Catalog, name: str) -> None:
    table = catalog[catalog.named(name)]
    if not isinstance(table, SelectTable):
        raise UsageError(f"{table.name} is not computed by a SELECT in the warehouse, so there is nothing to explain.")
    print(*explanation(table, catalog), sep="\n")
    if indexes := inferred_indexes(table, catalog):
        print("Its loads make these indexes, where a table is large enough to gain from one:")
        print(*(f"  {index.table} ({', '.join(index.keys)})" for index in indexes), sep="\n")
