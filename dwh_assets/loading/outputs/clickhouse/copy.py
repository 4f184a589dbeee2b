"""The load of a copy of a warehouse table: its changed days are streamed across."""

import re
from datetime import date
from decimal import Decimal

from asset_checks.check import Finding
from asset_checks.figures import COPY_MATCHES_SOURCE
from dwh_assets.catalog.clickhouse.swapped import CopyTable
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.outputs.clickhouse.swap import Days, Swap
from resources import sql as pg
from resources.clickhouse import sql as ch
from resources.errors import DwhError


class Copy(Swap[CopyTable]):
    @property
    def _source(self) -> WarehouseTable:
        return self.catalog.get(self.table.header.copy_of, WarehouseTable)

    def has_days_of_inputs(self) -> bool:
        return bool(self.table.day)

    def fill(self, into: str, stamps: str, days: Days) -> None:
        if self.ledger.table(self._source.name).version is None:
            raise DwhError(f"its input {self._source.name} has never been loaded. Load it first, with dwh sync.")
        columns = self.table.header.columns
        # Read as Nullable, a NULL in a required column is refused. Otherwise it would become 0 or the empty string.
        structure = ", ".join(f"{ch.quote(name)} Nullable({column.base})" for name, column in columns.items())
        with (
            self.session.inserting(
                into, lambda rows: f"SELECT *, {stamps} FROM {rows}", structure, "TabSeparated"
            ) as spool,
            self.engines.warehouse.session() as source,
            source.cursor() as cursor,
        ):
            cursor.copy_expert(f"COPY (SELECT {pg.listed(columns)} FROM {self._rows(days)}) TO STDOUT", spool)

    def reconcile(self, rows: str, days: Days) -> list[Finding]:
        columns = self.table.header.columns
        summed = [name for name, column in columns.items() if re.match(r"U?Int\d|Decimal", column.base)]
        names = ["rows", *(f"sum of {name}" for name in summed)]
        sums = "".join(f", coalesce(sum({pg.quote(name)}::numeric), 0)" for name in summed)
        grouping = " GROUP BY 1" if self.table.day else ""
        theirs = f"SELECT {pg.day_of(self.table.day, 'r')}, count(*){sums} FROM {self._rows(days)}{grouping}"
        with self.engines.warehouse.session() as source:
            expected = {day: dict(zip(names, figures, strict=True)) for day, *figures in source.rows(theirs)}
        # A sum of 64-bit integers would wrap round, and hide a value that did.
        wide = (f"toInt256({ch.quote(n)})" if "Int" in columns[n].base else ch.quote(n) for n in summed)
        sums = "".join(f", toString(ifNull(sum({value}), 0))" for value in wide)
        ours = self.session.rows(f"SELECT {ch.day_or_none(self.table.day_sql)}, count(){sums} FROM {rows} GROUP BY 1")
        found = {
            date.fromisoformat(day): dict(zip(names, map(Decimal, figures), strict=True)) for day, *figures in ours
        }
        return COPY_MATCHES_SOURCE.compare(expected, found)

    def _rows(self, days: Days) -> str:
        where = "true" if days is None else pg.on_days(self.table.day, "r", days)
        return f"{self._source.live_rows} AS r WHERE {where}"
