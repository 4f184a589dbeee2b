"""A table file's SELECT as it is run: over live rows, limited to a scope, cast to the declared types."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.query import Query, name_of, parse
from dwh_assets.catalog.table import SourceTable, WarehouseTable
from dwh_assets.loading.scope import Part, Scope
from resources.sql import Statements, quote

SQL = Statements(__file__)
# Types whose text in an extract is the one that a cast to text gives.
_ONE_SPELLING = ("smallint", "integer", "bigint", "uuid", "date")


@dataclass(frozen=True)
class Selector:
    catalog: Catalog
    table: WarehouseTable
    # A value that does not cast becomes NULL instead of an error. Slower, so only used once a cast has failed.
    lenient: bool = False
    # Relations to read in the place of tables.
    stand_ins: Mapping[str, str] = field(default_factory=dict)

    def resolve(self, text: str) -> str:
        return self._over_live_rows(parse(text), {})

    def within(self, query: Query, scope: Scope, with_bad_values: bool = False) -> str:
        """The rows of `query`, whose columns are some of the table's, that fall in the scope."""
        if self.lenient:
            query = _without_outer_casts(query)
        types = {name: self.table.staged[name].type for name in self.table.staged if name in query.outputs}
        casts = self._cast_functions() if self.lenient else {}
        return "\nUNION ALL\n".join(
            SQL.one_pass(self._over_live_rows(query, self._filters(query, part)), types, casts, where, with_bad_values)
            for where, part in scope.passes(self.table.day)
        )

    def lenient_casts(self) -> Iterator[str]:
        """The statements that a session needs before it can run lenient SQL."""
        return (SQL.cast_function(name, type_name) for type_name, name in self._cast_functions().items())

    def _cast_functions(self) -> dict[str, str]:
        types = sorted({column.type for column in self.table.staged.values()} - {"text"})
        return {type_name: f"pg_temp.cast_or_null_{n}" for n, type_name in enumerate(types)}

    def _over_live_rows(self, query: Query, filters: Mapping[int, str]) -> str:
        def stand_in(node: exp.Table) -> str | None:
            name = name_of(node)
            table = self.catalog.get(name, WarehouseTable)
            conditions = [filters[id(node)]] if id(node) in filters else []
            if table.on_delete == "mark" and not query.names(node, "deleted_ind"):
                conditions.append(table.live)
            if not conditions:
                return self.stand_ins.get(name)
            return f"(SELECT * FROM {self.stand_ins.get(name, table.relation)} AS i WHERE {' AND '.join(conditions)})"

        return query.reading(stand_in)

    def _filters(self, query: Query, part: Part | None) -> dict[int, str]:
        """The part's filter, for each mention of an input that it can be applied to early."""
        if part is None:
            return {}
        terms: dict[int, list[str]] = {}
        for output in part.columns:
            for node, column in self.catalog.origins(query, output):
                other, own_type = self.catalog[name_of(node)], self.table.staged[output].type
                if other.stored[column].type == own_type:
                    terms.setdefault(id(node), []).append(f"i.{quote(column)} = s.{quote(output)}")
                elif isinstance(other, SourceTable) and column in other.header.columns:
                    if other.header.columns[column].type in _ONE_SPELLING and own_type in _ONE_SPELLING:
                        terms.setdefault(id(node), []).append(f"i.{quote(column)} = s.{quote(output)}::text")
        return {n: f"EXISTS (SELECT 1 FROM {part.relation} AS s WHERE {' AND '.join(t)})" for n, t in terms.items()}


def _without_outer_casts(query: Query) -> Query:
    """Leaves `price::numeric` to the lenient cast, which can tell which value failed."""
    tree = query.tree.copy()
    casts = [found for column in tree.selects if isinstance(found := column.unalias(), exp.Cast)]
    plain = [cast for cast in casts if isinstance(cast.this, exp.Column)]
    for cast in plain:
        cast.replace(cast.this)
    return parse(tree.sql("postgres", identify=True)) if plain else query
