"""Puts the SELECT of each view and inline query into the SELECTs that read it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp

from dwh_assets.analysis.query import is_select, name_of, parse
from dwh_assets.catalog.table import SelectTable, Table, WarehouseTable
from dwh_assets.catalog.unstored import ViewTable
from resources.sql import quote


def with_views_put_in(table: Table, views: Mapping[str, ViewTable]) -> Table:
    """Raises ValueError with the cause."""
    if not isinstance(table, WarehouseTable) or views.keys().isdisjoint(table.reads):
        return table
    inliner, header = _Inliner(views), table.header
    for name in (reference.table for reference in table.references):
        if name in views and views[name].is_inline:
            raise ValueError(f"a reference cannot lead to {name}, which is inline; make that a view")
    changed: dict[str, Any] = {
        "checks": {name: inliner.put_in(rule) if is_select(rule) else rule for name, rule in header.checks.items()}
    }
    if isinstance(table, SelectTable):
        changed["adds_up"] = {
            n: t.model_copy(update={"to": inliner.put_in(t.to)}) for n, t in table.header.adds_up.items()
        }
        if (same_keys := table.same_keys_query) and not views.keys().isdisjoint(parse(same_keys).tables):
            changed["same_keys_as"] = inliner.put_in(same_keys)
    query = parse(inliner.put_in(table.query.text)) if table.query and table.inputs else table.query
    passed = sorted(name for name in inliner.passed - {table.name} if not views[name].is_inline)
    return replace(table, header=header.model_copy(update=changed), query=query, views=tuple(passed))


@dataclass
class _Inliner:
    views: Mapping[str, ViewTable]
    passed: set[str] = field(default_factory=set)

    def put_in(self, select: str, readers: tuple[str, ...] = ()) -> str:
        def stand_in(node: exp.Table) -> str | None:
            if not (view := self.views.get(name_of(node))):
                return None
            if view.name in readers:
                raise ValueError("tables read each other in a cycle: " + " -> ".join([*readers, view.name]))
            self.passed.add(view.name)
            return f"({_typed(view, self.put_in(view.query.text, (*readers, view.name)).lstrip())})"

        return parse(select).reading(stand_in)


def _typed(view: ViewTable, select: str) -> str:
    """The view's SELECT, cast to the types that its header gives."""
    if not (types := {name: f"::{column.type}" for name, column in view.header.columns.items() if column.type}):
        return select
    outputs = ", ".join(f"v.{quote(name)}{types.get(name, '')} AS {quote(name)}" for name in view.query.outputs)
    return f"SELECT {outputs} FROM ({select}) AS v"
