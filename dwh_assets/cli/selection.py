"""`--select`: Dagster's asset selection syntax, with dotted table names."""

import re
from collections.abc import Sequence

from dwh_assets.catalog.catalog import Catalog
from resources.errors import UsageError

_ONE_TABLE = re.compile(r"(?:(?P<up>\d*)[+*])?(?P<name>\w+[./]\w+)(?:[+*](?P<down>\d*))?")
_TABLE_NAME = re.compile(r"""(?<![\w:"'./*])(?:key:)?([a-z_]\w*)[./]([\w*]+)""")


def select(catalog: Catalog, selections: Sequence[str]) -> frozenset[str]:
    """The union of the selections; with none, every table."""
    if not selections:
        return frozenset(catalog.by_name)
    return frozenset(name for selection in selections for name in _resolve(catalog, selection.strip()))


def _resolve(catalog: Catalog, selection: str) -> set[str]:
    # The commonest form is resolved here, because importing Dagster takes longer than an idle sync.
    found = _ONE_TABLE.fullmatch(selection)
    # After a table's whole name, a star means all that is downstream. After part of one, it is a wildcard.
    if found and (not selection.endswith("*") or found["name"].replace("/", ".") in catalog.by_name):
        table = [catalog.named(found["name"])]
        up, down = (0 if depth is None else int(depth) if depth else None for depth in found.group("up", "down"))
        return catalog.upstream(table, up) | catalog.downstream(table, down)
    from dwh_assets.definitions.assets import resolve_selection

    def as_key(name: re.Match[str]) -> str:
        if "*" not in name[2]:
            catalog.named(f"{name[1]}.{name[2]}")
        return f'key:"{name[1]}/{name[2]}"'

    names = resolve_selection(catalog, _TABLE_NAME.sub(as_key, selection))
    if not names:
        raise UsageError(f"--select {selection} matches no table. Try +dm.sales_report or group:ods.")
    return names
