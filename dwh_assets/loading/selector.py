"""A table file's SELECT as it is run: over live rows, limited to a scope, cast to the declared types."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from sqlglot import exp

from dwh_assets.analysis.mentions import at_moment
from dwh_assets.analysis.plan import NotUnderstoodError
from dwh_assets.analysis.query import Query, name_of, parse
from dwh_assets.analysis.syntax import edited, span_of
from dwh_assets.analysis.text import whole_select
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.scope import Scope
from resources.sql import Statements

SQL = Statements(__file__)


@dataclass(frozen=True)
class Selector:
    catalog: Catalog
    table: WarehouseTable
    # A value that does not cast becomes NULL instead of an error. Slower, so only used once a cast has failed.
    lenient: bool = False
    # Relations to read in the place of tables.
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    # What the clock is to show in `within`, if not the present.
    moment: datetime | None = None

    def resolve(self, text: str) -> str:
        """The SELECT over the rows that it is to see."""
        query = parse(text)
        try:
            return whole_select(query, self.catalog.lineage.plan(query), self.stand_ins)
        except NotUnderstoodError:
            return query.reading(partial(self._live_rows, query))

    def within(self, query: Query, scope: Scope, with_bad_values: bool = False) -> str:
        """The rows of `query`, whose columns are some of the table's, that fall in the scope."""
        types = {name: self.table.staged[name].type for name in self.table.staged if name in query.outputs}
        selects = []
        for one in scope.passes(self.table.day):
            narrowed = one.part.selects.get(query.text) if one.part else None
            select, casts = narrowed or self.resolve(query.text), {}
            if self.lenient:
                select, first_casts = _without_outer_casts(select)
                steps = {name: (first_casts.get(name), types[name]) for name in types}
                casts = {name: [_cast_function(t) for t in steps[name] if t and t != "text"] for name in steps}
            where = f"{one.holds} AND {one.in_no_other}"
            selects.append(SQL.one_pass(select, types, casts, where, with_bad_values, bool(narrowed)))
        united = "\nUNION ALL\n".join(selects)
        return at_moment(united, self.moment) if self.moment else united

    def lenient_casts(self) -> Iterator[str]:
        """The statements that a session needs before it can run lenient SQL."""
        queries = (self.table.query, *map(parse, self.table.check_queries.values()))
        types = {type_name for query in queries if query for type_name in _without_outer_casts(query.text)[1].values()}
        types |= {column.type for column in self.table.staged.values()}
        return (SQL.cast_function(_cast_function(type_name), type_name) for type_name in types - {"text"})

    def _live_rows(self, query: Query, node: exp.Table) -> str | None:
        """For a SELECT that the analysis cannot follow, in which only a mention's own deleted_ind counts."""
        table = self.catalog.get(name_of(node), WarehouseTable)
        rows = self.stand_ins.get(table.name)
        if table.on_delete == "mark" and not query.names(node, "deleted_ind"):
            return f"(SELECT * FROM {rows or table.relation} AS i WHERE {table.live})"
        return rows


def _cast_function(type_name: str) -> str:
    return f"pg_temp.cast_or_null_{zlib.crc32(type_name.encode())}"


def _without_outer_casts(select: str) -> tuple[str, dict[str, str]]:
    """Leaves `price::numeric` to a lenient cast, which can tell which value failed. Also returns each cast's type.

    A cast stays where the SELECT goes on to group, compare or count off its own outputs.
    """
    tree, types, edits = parse(select).tree, {}, {}
    if isinstance(tree, exp.Select) and not any(map(tree.args.get, ("group", "distinct", "limit", "offset"))):
        for column in tree.selects:
            if isinstance(cast := column.unalias(), exp.Cast) and isinstance(cast.this, exp.Column):
                if (whole := span_of(cast)) and (inner := span_of(cast.this)):
                    types[column.alias_or_name] = cast.to.sql("postgres").lower()
                    edits[whole] = f" {select[slice(*inner)]} "
    return edited(select, (0, len(select)), edits), types
