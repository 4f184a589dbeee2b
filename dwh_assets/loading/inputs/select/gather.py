"""Copies the rows of each input that a part needs, so that the SELECT and the reconciliations look them up once."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from asset_checks.reconciliation import AddsUp, SameKeys
from dwh_assets.analysis.query import Query, parse
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.table import SelectTable
from dwh_assets.loading.scope import Part
from dwh_assets.loading.selector import Lookup, Selector
from resources.postgres.dialect import Index
from resources.postgres.session import Session
from resources.sql import Statements, relation

SQL = Statements(__file__)
# The server keeps an array in memory, and to a gigabyte.
_MOST_IN_ARRAY = 300_000
_SWEPT_TYPES = ("smallint", "integer", "bigint", "date", "uuid", "text")


@dataclass(frozen=True)
class Gatherer:
    session: Session
    catalog: Catalog
    table: SelectTable
    part: Part
    size: int
    # For an input whose changed keys are the whole part: a SELECT of their rows from its log.
    logged: Mapping[str, str]

    def gather(self) -> dict[int, str]:
        """The scratch table for each mention of an input, by its id."""
        checks = (check for check in checks_of(self.table, self.catalog) if isinstance(check, SameKeys | AddsUp))
        readers: dict[Lookup, dict[int, Query]] = {}
        for query in (self.table.query, *(parse(check.query) for check in checks)):
            if set(self.part.columns) <= set(query.outputs):
                for mention, lookup in Selector(self.catalog, self.table).lookups(query, self.part).items():
                    readers.setdefault(lookup, {})[mention] = query
        gathered: dict[int, str] = {}
        for n, lookup in enumerate(filter(self._is_direct, readers)):
            name = f"{self.part.relation}_input_{n}"
            self._copy(lookup, readers[lookup].values(), name)
            gathered |= dict.fromkeys(readers[lookup], name)
        return gathered

    def _is_direct(self, lookup: Lookup) -> bool:
        """Whether an index leads to just the part's rows. If not, the query's own joins and filters may do better."""
        first_columns = (index.columns[0] for index in lookup.table.indexes if not index.coarse)
        return lookup.outputs == set(self.part.columns) and any(name in lookup.columns for name in first_columns)

    def _copy(self, lookup: Lookup, readers: Collection[Query], into: str) -> None:
        other, session = lookup.table, self.session
        read = [name for name in other.stored if name == "deleted_ind" or any(q.may_read(name) for q in readers)]
        rows, where, settings = other.relation, lookup.condition, {}
        if self._is_in_log(lookup, read):
            rows = f"({self.logged[other.name]})"
        elif self._can_sweep(lookup):
            where, settings = SQL.among_values(lookup), session.dialect.sweep_settings
        spread_by = other.spread_by if set(other.spread_by) <= set(read) else lookup.columns
        with session.configured(settings):
            session.scratch(into, SQL.rows(rows, read if len(read) < len(other.stored) else None, where), spread_by)

    def _is_in_log(self, lookup: Lookup, columns: Sequence[str]) -> bool:
        by_own_key = all(match.column == match.output for match in lookup.matches)
        return lookup.table.name in self.logged and by_own_key and set(columns) <= lookup.table.logged.keys()

    def _can_sweep(self, lookup: Lookup) -> bool:
        """Without its index, or the memory for a map of the pages, a sweep would compare rows with every value."""
        other, (column, *others) = lookup.table, lookup.columns
        if others or self.size > _MOST_IN_ARRAY or other.stored[column].type not in _SWEPT_TYPES:
            return False
        index = relation(f"{other.layer}.{Index(lookup.columns).name(other.relation)}")
        return bool(self.session.dialect.sweep_settings and self.session.value(SQL.can_sweep(other, index)))
