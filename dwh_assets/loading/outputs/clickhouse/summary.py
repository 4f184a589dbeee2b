"""The load of a table that ClickHouse computes. A day stays as it is once rows of its inputs have expired."""

from collections.abc import Collection
from datetime import date

from dwh_assets.catalog.clickhouse.swapped import SummaryTable
from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.loading.outputs.clickhouse.swap import Days, Kept, Swap
from dwh_assets.loading.state.ledger import Day


class Summary(Swap[SummaryTable]):
    def rows(self, days: Days) -> str:
        return self.resolve(self.table.query.text, days)

    def kept(self, days: Collection[date]) -> Kept:
        """Finds the days whose inputs have lost rows. It runs last: rows that are there now were there when read."""
        read = (self.catalog.get(name, ClickHouseTable) for name in self.table.reads)
        counts = {t.name: self.session.census(t.rows, t.day_sql, days) for t in read if t.keep_days and days}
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
