"""A ClickHouse table as a Destination. Rows go into its stage, whose partitions then replace the table's."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial

from resources import clock
from resources.clickhouse import values
from resources.clickhouse.cluster import refuse_other_cluster, run_ddl
from resources.clickhouse.session import ClickHouseSession
from resources.clickhouse.sql import day_or_none, listed, literal, on_days, quote, stamp
from resources.clickhouse.store import LOAD_ID, LOAD_TS, Store, create
from resources.destination import NULL_TEXT, SEPARATOR, Fingerprints, Form, Misfit, Rows
from resources.sql import NO_DAY, Statements

SQL = Statements(__file__)
# Staged rows that are not to be published have one of these in place of their load's id. A misfit's note goes on with
# the column's name and the row's day, because the day may be the value that did not fit.
_MISFIT, _DELETED = "misfit ", "deleted key"


@dataclass(frozen=True)
class ClickHouseDestination:
    """The store is sorted by the key and partitioned by the day, if there is one. `load_id` marks the rows written."""

    session: ClickHouseSession
    store: Store
    day: str | None
    load_id: str

    def prepare(self) -> Mapping[str, Form]:
        refuse_other_cluster(self.session, self.store.dist)
        for store in (self.store, self._stage):
            if not self.session.exists(store.dist):
                run_ddl(self.session, create(store))
        return {name: values.form_of(type_name) for name, type_name in self.types.items()}

    @contextmanager
    def stage(self, rows: Rows | str) -> Iterator["ClickHouseStage"]:
        """Takes the rows, or those of a SELECT on ClickHouse that returns the table's columns."""
        self.session.truncate(self._stage.rep)
        if isinstance(rows, str):
            cells = {name: values.narrowed(quote(name), type_name) for name, type_name in self.types.items()}
            self.session.execute(f"INSERT INTO {self._into(cells)} {self._marked(f'({rows})', cells, self.load_id)}")
        else:
            self._insert(list(self.types), rows, self.load_id)
        yield ClickHouseStage(self, self._stage, self._take_misfits())
        self.session.truncate(self._stage.rep)

    def apply(self, upserts: Rows, deleted_keys: Rows) -> None:
        """Builds each day that has one of the keys anew, which unlike a mutation works with a list of any length."""
        session, stage, key = self.session, self._stage, self.store.order_by
        with self.stage(upserts) as staged:
            staged.refuse_misfits(staged.misfits)
            self._insert(key, deleted_keys, _DELETED)
            # A key that the table cannot hold is not in it.
            self._take_misfits()
            touched = SQL.touched(self.store.dist, stage.dist, listed(key), self._day_text, literal(_DELETED))
            days = [date.fromisoformat(day) for (day,) in session.rows(touched)]
            session.execute(SQL.keep_others(self.store.dist, stage.dist, listed(key), on_days(self.day_sql, days)))
            session.await_replicas(stage.rep)
            session.delete(stage.rep, f"{LOAD_ID} = {literal(_DELETED)}")
            staged.replace_days(days)

    def figures(
        self, columns: Sequence[str], days: Collection[date] | None, store: Store | None = None
    ) -> Fingerprints:
        texts = [f"ifNull({values.printed(quote(name), self.types[name])}, {literal(NULL_TEXT)})" for name in columns]
        rows = f"{(store or self.store).dist} WHERE {on_days(self.day_sql, days)}"
        found = self.session.rows(SQL.figures(self._day_text, texts, literal(SEPARATOR), rows))
        return {date.fromisoformat(day): (count, hashes) for day, count, hashes in found}

    @cached_property
    def types(self) -> dict[str, str]:
        """The types of the declared columns, as the engine spells them."""
        declared = {name: type_name for name, type_name in self.store.columns.items() if name not in (LOAD_ID, LOAD_TS)}
        return dict(zip(declared, self.session.spell(declared.values()), strict=True))

    @property
    def _stage(self) -> Store:
        return self.store.stage()

    @property
    def day_sql(self) -> str | None:
        return self.day and quote(self.day)

    @property
    def _day_text(self) -> str:
        return day_or_none(self.day_sql)

    def _insert(self, columns: Sequence[str], rows: Rows, load_id: str) -> None:
        cells = {name: values.read(quote(name), self.types[name]) for name in columns}
        structure = ", ".join(f"{quote(name)} Nullable(String)" for name in columns)
        select = partial(self._marked, cells=cells, load_id=load_id)
        with self.session.inserting(self._into(columns), select, structure, "TabSeparatedWithNames") as spool:
            # Without a header, the engine would take a first row that looks like one for it, and drop a first BOM.
            spool.write("\t".join(columns).encode() + b"\n")
            rows(spool)

    def _into(self, columns: Collection[str]) -> str:
        return f"{self._stage.dist} ({listed([*columns, LOAD_ID, LOAD_TS])})"

    def _marked(self, rows: str, cells: Mapping[str, values.Cell], load_id: str) -> str:
        """Returns a SELECT of the cells' values and the two stamps, where a misfit has its note as its load's id."""
        notes = {literal(f"{_MISFIT}{name} "): cell for name, cell in cells.items()}
        day = self._day_text if self.day in cells else "''"
        return str(SQL.marked(rows, notes, day, literal(load_id), literal(stamp(clock.now()))))

    def _take_misfits(self) -> dict[date, Counter[str]]:
        """Removes the misfits from the stage, and returns their number for each day and column."""
        is_misfit, found = f"startsWith({LOAD_ID}, {literal(_MISFIT)})", defaultdict[date, Counter[str]](Counter)
        self.session.await_replicas(self._stage.rep)
        notes = f"SELECT {LOAD_ID}, count() FROM {self._stage.dist} WHERE {is_misfit} GROUP BY 1"
        for note, count in self.session.rows(notes):
            _, column, day = note.split(" ", 2)
            found[date.fromisoformat(day) if re.fullmatch(r"\d{4}-\d\d-\d\d", day) else NO_DAY][column] += count
        if found:
            self.session.delete(self._stage.rep, is_misfit)
        return dict(found)


@dataclass(frozen=True)
class ClickHouseStage:
    table: ClickHouseDestination
    store: Store
    misfits: Mapping[date, Mapping[str, int]]

    def figures(self, columns: Sequence[str], days: Collection[date] | None) -> Fingerprints:
        return self.table.figures(columns, days, self.store)

    def replace_days(self, days: Collection[date]) -> None:
        self.refuse_misfits(days)
        session, published = self.table.session, self.table.store
        # A day that is out of the type's range has no rows, and would name the partition of another day.
        present = {
            day for store in (published, self.store) for day in session.census(store.dist, self.table.day_sql, days)
        }
        session.replace_days(published.rep, present, self.store.rep)
        session.await_replicas(published.rep)

    def refuse_misfits(self, days: Collection[date]) -> None:
        for column in (column for day in sorted(days) for column in self.misfits.get(day, ())):
            raise Misfit(
                f"{self.table.store.name}: the column {column} has values that {self.table.types[column]} cannot hold. "
                "Declare a type that holds them."
            )
