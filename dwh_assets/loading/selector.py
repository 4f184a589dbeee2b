"""A table file's SELECT as it is run: over live rows, limited to a scope, cast to the declared types."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from sqlglot import exp

from dwh_assets.analysis.lineage import Origin
from dwh_assets.analysis.mentions import at_moment
from dwh_assets.analysis.plan import NotUnderstoodError
from dwh_assets.analysis.query import Query, name_of, parse
from dwh_assets.analysis.syntax import edited, span_of
from dwh_assets.analysis.terms import Field
from dwh_assets.analysis.text import whole_select
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.lineage import Lineage, as_input
from dwh_assets.catalog.table import SelectTable, WarehouseTable
from dwh_assets.loading.scope import Scope
from resources.postgres.session import StatementError
from resources.sql import Statements, quote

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
        return resolved(parse(text), self.catalog.lineage, {**self.catalog.places, **self.stand_ins}, self.lenient)

    def within(self, query: Query, scope: Scope, with_bad_values: bool = False) -> str:
        """The rows of `query`, whose columns are some of the table's, that fall in the scope."""
        table = self.table
        is_own = isinstance(table, SelectTable) and query is table.query
        names = (name for name in table.staged if (name not in table.own_columns if is_own else name in query.outputs))
        types = {name: table.staged[name].type for name in names}
        selects, returned = [], self.catalog.lineage.column_names(query) if is_own else []
        for one in scope.passes(self.table.day):
            narrowed = one.part.selects.get(query.text) if one.part else None
            select, casts = narrowed or self.resolve(query.text), {}
            if self.lenient:
                select, first_casts = _without_outer_casts(select)
                steps = {name: (first_casts.get(name), types[name]) for name in types}
                casts = {name: [cast_function(t) for t in steps[name] if t and t != "text"] for name in steps}
            where = f"{one.condition} AND {one.in_no_other}"
            selects.append(SQL.one_pass(select, returned, types, casts, where, with_bad_values, bool(narrowed)))
        united = "\nUNION ALL\n".join(selects)
        if is_own and table.own_columns:
            united = SQL.with_row_key(united, table.natural_key, types)
        return at_moment(united, self.moment) if self.moment else united

    def lenient_casts(self) -> Iterator[str]:
        """The statements that a session needs before it can run lenient SQL."""
        queries = (self.table.query, *map(parse, self.table.check_queries.values()))
        types = {type_name for query in queries if query for type_name in _without_outer_casts(query.text)[1].values()}
        types |= {column.type for column in self.table.staged.values()}
        types.update(*(typed_reads(query, self.catalog.lineage).values() for query in queries if query))
        return (SQL.cast_function(cast_function(type_name), type_name) for type_name in types - {"text"})


def resolved(query: Query, lineage: Lineage, stand_ins: Mapping[str, str], lenient: bool = False) -> str:
    def leniently(one: Field) -> str:
        return f"{cast_function(one.type or '')}(i.{quote(one.name)})::{one.type}"

    def live_rows(node: exp.Table) -> str | None:
        """For a SELECT that the analysis cannot follow: all its columns are typed, and `*` has the loader's too."""
        table = lineage.tables[name_of(node)]
        rows = stand_ins.get(table.name)
        if isinstance(table, WarehouseTable) and table.on_delete == "mark" and not query.names(node, "deleted_ind"):
            return f"(SELECT * FROM {rows or table.relation} AS i WHERE {table.live})"
        if isinstance(table, WarehouseTable) and (declared := as_input(table).source_types):
            values = (
                f"{quote(c)}::{declared[c]}" if c in declared else quote(c) for c in table.stored if query.may_read(c)
            )
            return f"(SELECT {', '.join(values)} FROM {rows or table.relation} AS i)"
        return rows

    try:
        return whole_select(query, lineage.plan(query), stand_ins, leniently if lenient else None)
    except NotUnderstoodError:
        return query.reading(live_rows)


def typed_reads(query: Query, lineage: Lineage) -> dict[Origin, str]:
    """The columns that are stored as text and that the SELECT reads in their declared types."""
    try:
        scans = lineage.plan(query).root.scans
    except NotUnderstoodError:
        return {}
    return {(scan.table.name, one.name): one.type for scan in scans for one in scan.fields if one.is_cast and one.type}


def with_cure(message: str, error: StatementError, table: SelectTable, lineage: Lineage) -> str:
    """Adds the likely cause to the server's complaint about a type."""
    inputs = (other for name in table.inputs if isinstance(other := lineage.tables[name], WarehouseTable))
    typed = [column for other in inputs for column in as_input(other).source_types if column in table.query.words]
    if not typed or error.code not in ("42883", "42804", "42846", "22P02", "22007"):
        return message
    return (
        f"{message}. An extract's or a feed's column is read in its declared type; for its text, write {typed[0]}::text"
    )


def cast_function(type_name: str) -> str:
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
