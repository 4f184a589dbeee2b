"""From the changed rows of a table's inputs to the parts of it that they can affect."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from dwh_assets.analysis.query import Query, name_of, parse
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import SelectTable, WarehouseTable
from dwh_assets.loading.inputs.select.gather import Gatherer
from dwh_assets.loading.scope import EVERYTHING, Part, Scope
from dwh_assets.loading.state.change_log import Change, changed_rows, is_logged, new_rows
from dwh_assets.loading.state.ledger import Ledger
from resources.postgres.session import Session, StatementError
from resources.sql import Statements

SQL = Statements(__file__)


@dataclass(frozen=True)
class Follower:
    session: Session
    catalog: Catalog
    ledger: Ledger
    table: SelectTable
    # Of each input that has changed.
    changes: Mapping[str, Change]

    def scope(self) -> Scope:
        selects: dict[tuple[str, ...], list[str]] = {}
        for n, (name, change) in enumerate(self.changes.items()):
            other, follow = self.catalog.get(name, WarehouseTable), self.table.header.follows.get(name)
            if not is_logged(self.session, other, self._seen(other), change):
                return EVERYTHING
            rows = changed_rows(other, self._seen(other), self._columns_read(other, change))
            if follow is None:
                if self.session.rows(f"SELECT 1 FROM ({rows}) AS changed LIMIT 1"):
                    return EVERYTHING
            elif not isinstance(follow, str):
                selects.setdefault(self._in_key_order(follow), []).append(rows)
            elif self.session.scratch(f"changed_{n}", rows):
                query = parse(follow)
                selects.setdefault(self._in_key_order(query.outputs), []).append(_reading(query, f"changed_{n}"))
        return Scope(parts=tuple(self._parts(selects)))

    def _seen(self, other: WarehouseTable) -> int:
        return self.ledger.table(self.table.name).seen.get(other.name, 0)

    def _in_key_order(self, columns: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name in dict.fromkeys([*self.table.key, *sorted(columns)]) if name in columns)

    def _columns_read(self, other: WarehouseTable, change: Change) -> list[str] | None:
        """The columns of an input that matter here, if an update can have left them all alone."""
        query, follow = self.table.query, self.table.header.follows.get(other.name, ())
        followed = parse(follow).may_read if isinstance(follow, str) else follow.__contains__
        read = [name for name in other.logged if query.may_read(name) or followed(name)]
        sees_versions = other.on_delete == "keep_history" or any(query.may_read(name) for name in other.added)
        return read if change.updated and not sees_versions and not set(other.header.columns) <= set(read) else None

    def _parts(self, selects: Mapping[tuple[str, ...], list[str]]) -> Iterator[Part]:
        for n, (columns, sources) in enumerate(selects.items()):
            name, types = f"scope_{n}", {column: self.table.staged[column].type for column in columns}
            values = self.session.dialect.for_lookups(SQL.distinct_values(types, sources), columns)
            if size := self.session.scratch(name, values, columns):
                if columns == self.table.key:
                    self._declare_distinct(name, columns)
                part = Part(name, columns, has_nulls=bool(self.session.rows(SQL.any_null(name, columns))))
                gatherer = Gatherer(self.session, self.catalog, self.table, part, size, self._logged)
                yield replace(part, gathered=gatherer.gather())

    def _declare_distinct(self, name: str, columns: Sequence[str]) -> None:
        """Or the planner hashes the values first, and their order is lost. One that is too long only costs that."""
        if statement := self.session.dialect.declare_distinct(name, columns):
            with suppress(StatementError), self.session.savepoint():
                self.session.execute(statement)

    @cached_property
    def _logged(self) -> dict[str, str]:
        """If the only change is one publish of an input that is followed by its key, its log has all the rows."""
        other, *others = (self.catalog.get(name, WarehouseTable) for name in self.changes)
        follow = self.table.header.follows.get(other.name, "")
        by_key = not isinstance(follow, str) and set(follow) == set(other.key)
        is_last = self.ledger.table(other.name).seq == self._seen(other) + 1
        if others or not by_key or not is_last or other.on_delete != "remove":
            return {}
        return {other.name: new_rows(other, self._seen(other))}


def _reading(follow: Query, changed: str) -> str:
    return follow.reading(lambda node: changed if name_of(node) == "changed" else None)
