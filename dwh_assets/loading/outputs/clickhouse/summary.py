"""The load of a table that ClickHouse computes. A day outlives the rows that it was computed from."""

from collections.abc import Collection
from datetime import date

from dwh_assets.analysis.query import name_of, parse
from dwh_assets.catalog.clickhouse.swapped import SummaryTable
from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.loading.outputs.clickhouse.base import census
from dwh_assets.loading.outputs.clickhouse.swap import Days, Kept, Swap
from dwh_assets.loading.state.ledger import Day
from resources.clickhouse.sql import listed, on_days


class Summary(Swap[SummaryTable]):
    def has_days_of_inputs(self) -> bool:
        return self.table.header.same_days

    def fill(self, into: str, stamps: str, days: Days) -> None:
        select = self.resolve(self.table.query.text, days)
        self.session.execute(f"INSERT INTO {into} SELECT {listed(self.table.header.columns)}, {stamps} FROM ({select})")

    def resolve(self, select: str, days: Days) -> str:
        """Each table becomes a subquery over all shards, so a join needs no GLOBAL."""

        def rows(name: str) -> str:
            table = self.catalog.get(name, ClickHouseTable)
            return f"(SELECT * FROM {table.rows} WHERE {on_days(table.day_sql, days)})"

        return parse(select, self.table.dialect).reading(lambda node: rows(name_of(node)))

    def kept(self, days: Collection[date]) -> Kept:
        """Counts the rows, and trusts no calendar. They are counted last: if all are there now, all were read."""
        read = (self.catalog.get(name, ClickHouseTable) for name in self.table.reads)
        counts = {
            other.name: census(self.session, other, other.rows, days) for other in read if other.keep_days and days
        }
        if not counts:
            return Kept()
        known, expired, input_rows = self.ledger.days(self.table.name), set(), {}
        for day in days:
            before = known.get(day, Day()).input_rows
            now = {
                name: [self.ledger.days(name).get(day, Day()).source.rows, held.get(day, 0)]
                for name, held in counts.items()
            }
            for name, (given, held) in now.items():
                given_then, held_then = before.get(name, (0, 0))
                if held < max(given, held_then if given == given_then else 0):
                    expired.add(day)
            input_rows[day] = now
        # Nothing says what a published day was built from if the ledger has never heard of it.
        unheard_of = {day for day in days if day not in known and not any(day in self.ledger.days(n) for n in counts)}
        if unheard_of:
            expired |= self.census(self.table.rows, unheard_of).keys()
        return Kept(frozenset(expired), input_rows)
