"""The state and the volume of every table on every day: the data of the heat map and of the trends."""

from dataclasses import dataclass, field
from datetime import date
from statistics import median

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import SourceTable
from resources.postgres.session import Session
from resources.sql import NO_DAY, Statements

SQL = Statements(__file__)
# The gravest last. A cell shows the gravest that applies to it, by its place in this list.
STATES = ("empty", "loaded", "accepted", "waiting", "warned", "failed audit", "held")
_BY_STATUS = {"failed": "failed audit", "quarantined": "warned", "due": "waiting"}


@dataclass
class Row:
    """One table. Its lists have a cell for each day, and a last one for all rows outside those days."""

    table: str
    states: list[int | None]
    rows: list[int | None]
    # Of a table that is extracted: the rows that the source had.
    source_rows: list[int | None] | None
    # The checks that do not pass, by cell.
    checks: dict[int, list[str]] = field(default_factory=dict)

    def mark(self, cell: int, state: str) -> None:
        self.states[cell] = max(self.states[cell] or 0, STATES.index(state))


@dataclass(frozen=True)
class Grid:
    first_day: str
    days: int
    tables: list[Row]
    states: tuple[str, ...] = STATES


def read_grid(session: Session, catalog: Catalog, earliest: date, latest: date) -> Grid:
    """A stray date must not stretch the map over centuries, so it ends at `earliest` and `latest`."""
    names = list(catalog.by_name)
    records, results = session.rows(SQL.days(), [names]), session.rows(SQL.results(), [names])
    known = {row[1] for row in (*records, *results) if earliest <= row[1] <= latest} - {NO_DAY}
    first = min(known, default=earliest)
    days = (max(known) - first).days + 1 if known else 0
    cells = {day: (day - first).days for day in known}

    def blank() -> list[int | None]:
        return [None] * (days + 1)

    grid = {
        table.name: Row(table.name, blank(), blank(), blank() if isinstance(table, SourceTable) else None)
        for table in catalog
    }
    for name, day, state, rows, source_rows in records:
        row, cell = grid[name], cells.get(day, days)
        row.mark(cell, "empty" if state == "loaded" and not rows else state)
        row.rows[cell] = (row.rows[cell] or 0) + rows
        if row.source_rows:
            row.source_rows[cell] = (row.source_rows[cell] or 0) + source_rows
    for name, day, check, mode, status in results:
        row, cell = grid[name], cells.get(day, days)
        row.mark(cell, "held" if (mode, status) == ("load", "failed") else _BY_STATUS.get(status, status))
        if check not in row.checks.setdefault(cell, []):
            row.checks[cell].append(check)
    return Grid(str(first), days, [grid[name] for name in by_layer(catalog)])


def by_layer(catalog: Catalog) -> list[str]:
    """The tables' names in the direction in which the data flows."""
    depths: dict[str, int] = {}
    layers: dict[str, list[int]] = {}
    for table in catalog:
        depths[table.name] = 1 + max((depths[name] for name in table.inputs), default=0)
        layers.setdefault(table.layer, []).append(depths[table.name])
    return sorted(depths, key=lambda name: (median(layers[catalog[name].layer]), name))
