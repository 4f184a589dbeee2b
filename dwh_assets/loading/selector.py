"""A table file's SELECT as it is run: over live rows, limited to a scope, cast to the declared types."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from sqlglot import exp

from dwh_assets.analysis.query import Query, name_of, parse
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import SourceTable, WarehouseTable
from dwh_assets.loading.scope import Part, Scope
from resources.sql import Statements, quote

SQL = Statements(__file__)
# Types whose text in an extract is the one that a cast to text gives.
_ONE_SPELLING = ("smallint", "integer", "bigint", "uuid", "date")


class Match(NamedTuple):
    """An input's column, the output that is copied from it, and the part's value as that column would hold it."""

    column: str
    output: str
    value: str


@dataclass(frozen=True)
class Lookup:
    """The rows `i` of an input that a row `s` of a part needs."""

    table: WarehouseTable
    part: str
    matches: tuple[Match, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(match.column for match in self.matches)

    @property
    def outputs(self) -> set[str]:
        return {match.output for match in self.matches}

    @property
    def condition(self) -> str:
        equal = " AND ".join(f"i.{quote(match.column)} = {match.value}" for match in self.matches)
        return f"EXISTS (SELECT 1 FROM {self.part} AS s WHERE {equal})"


@dataclass(frozen=True)
class Selector:
    catalog: Catalog
    table: WarehouseTable
    # A value that does not cast becomes NULL instead of an error. Slower, so only used once a cast has failed.
    lenient: bool = False
    # Relations to read in the place of tables.
    stand_ins: Mapping[str, str] = field(default_factory=dict)

    def resolve(self, text: str) -> str:
        return self._over_live_rows(parse(text), None)

    def within(self, query: Query, scope: Scope, with_bad_values: bool = False) -> str:
        """The rows of `query`, whose columns are some of the table's, that fall in the scope."""
        query, first_casts = _without_outer_casts(query) if self.lenient else (query, {})
        types = {name: self.table.staged[name].type for name in self.table.staged if name in query.outputs}
        steps = {name: (first_casts.get(name), types[name]) for name in types if self.lenient}
        casts = {name: [_cast_function(t) for t in steps[name] if t and t != "text"] for name in steps}
        return "\nUNION ALL\n".join(
            SQL.one_pass(
                self._over_live_rows(query, part), types, casts, where, with_bad_values, _starts_narrow(query, part)
            )
            for where, part in scope.passes(self.table.day)
        )

    def lenient_casts(self) -> Iterator[str]:
        """The statements that a session needs before it can run lenient SQL."""
        queries = (self.table.query, *map(parse, self.table.check_queries.values()))
        types = {type_name for query in queries if query for type_name in _without_outer_casts(query)[1].values()}
        types |= {column.type for column in self.table.staged.values()}
        return (SQL.cast_function(_cast_function(type_name), type_name) for type_name in types - {"text"})

    def lookups(self, query: Query, part: Part) -> dict[int, Lookup]:
        """By the id of each mention of an input that the part's filter can be applied to early."""
        lookups: dict[int, Lookup] = {}
        for output in part.columns:
            for node, column in self.catalog.origins(query, output):
                other = self.catalog.get(name_of(node), WarehouseTable)
                if value := self._as_stored(output, other, column):
                    lookup = lookups.get(id(node), Lookup(other, part.relation, ()))
                    lookups[id(node)] = replace(lookup, matches=(*lookup.matches, Match(column, output, value)))
        return lookups

    def _as_stored(self, output: str, other: WarehouseTable, column: str) -> str | None:
        """The part's value of an output as an input's column would hold it, if that can be told."""
        own_type = self.table.staged[output].type
        if other.stored[column].type == own_type:
            return f"s.{quote(output)}"
        declared = other.header.columns.get(column) if isinstance(other, SourceTable) else None
        has_one_spelling = declared and declared.type in _ONE_SPELLING and own_type in _ONE_SPELLING
        return f"s.{quote(output)}::text" if has_one_spelling else None

    def _over_live_rows(self, query: Query, part: Part | None) -> str:
        lookups, gathered = (self.lookups(query, part), part.gathered) if part else ({}, {})

        def stand_in(node: exp.Table) -> str | None:
            table = self.catalog.get(name_of(node), WarehouseTable)
            rows = gathered.get(id(node)) or self.stand_ins.get(table.name)
            conditions = [lookups[id(node)].condition] if id(node) in lookups and id(node) not in gathered else []
            if table.on_delete == "mark" and not query.names(node, "deleted_ind"):
                conditions.append(table.live)
            if not conditions:
                return rows
            return f"(SELECT * FROM {rows or table.relation} AS i WHERE {' AND '.join(conditions)})"

        return query.reading(stand_in)


def _starts_narrow(query: Query, part: Part | None) -> bool:
    """Whether the query starts from just the part's rows. Its filter would then only upset the order of joins."""
    start = query.tree.args.get("from_")
    return bool(part and start and id(start.this) in part.gathered)


def _cast_function(type_name: str) -> str:
    return f"pg_temp.cast_or_null_{zlib.crc32(type_name.encode())}"


@cache
def _without_outer_casts(query: Query) -> tuple[Query, dict[str, str]]:
    """Leaves `price::numeric` to a lenient cast, which can tell which value failed. Also returns each cast's type.

    A cast stays where the SELECT goes on to group, compare or count off its own outputs.
    """
    tree, types = query.tree.copy(), {}
    if isinstance(tree, exp.Select) and not any(map(tree.args.get, ("group", "distinct", "limit", "offset"))):
        for column in tree.selects:
            if isinstance(cast := column.unalias(), exp.Cast) and isinstance(cast.this, exp.Column):
                types[column.alias_or_name] = cast.to.sql("postgres").lower()
                cast.replace(cast.this)
    return parse(tree.sql("postgres", identify=True)) if types else query, types
