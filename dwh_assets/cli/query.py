"""`dwh query`."""

import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid

from dwh_assets.terminal import printable
from resources.clickhouse import adhoc as clickhouse_adhoc
from resources.clickhouse.session import ClickHouse
from resources.postgres import adhoc
from resources.settings import Settings
from resources.warehouse import Warehouse

_ROWS_ON_A_TERMINAL = 1000


def show_query(sql: str, clickhouse: bool, write: bool) -> None:
    settings = Settings.load()
    if not (settings.home.exists() or (settings.clickhouse_dsn if clickhouse else settings.greenplum_dsn)):
        # In the wrong folder this says so, before a server is started there.
        settings.first_day()
    if clickhouse:
        _show(clickhouse_adhoc.ask(ClickHouse(settings), sql, write))
        return
    with adhoc.ask(Warehouse(settings), sql, write) as rows:
        _show(rows)


def _show(rows: Iterator[Sequence[str | None]]) -> None:
    """The first row is the header."""
    if not sys.stdout.isatty():
        csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
    elif header := next(rows, None):
        names = [printable(name or "") for name in header]
        shown = [["NULL" if v is None else printable(v) for v in row] for row in islice(rows, _ROWS_ON_A_TERMINAL)]
        console = Console(markup=False, emoji=False, highlight=False)
        grid = _grid(names, [shown])
        # Squeezed columns would cut their values short.
        if shown and console.measure(grid, options=console.options.update_width(sys.maxsize)).maximum > console.width:
            grid = _grid(["column", "value"], (zip(names, row, strict=True) for row in shown))
        console.print(grid)
        if next(rows, None):
            print(f"Only the first {_ROWS_ON_A_TERMINAL:,} rows are shown. Pipe the command to get them all.")


def _grid(names: Sequence[str], sections: Iterable[Iterable[Sequence[str]]]) -> Grid:
    grid = Grid(*(Column(name, overflow="fold") for name in names))
    for section in sections:
        for row in section:
            grid.add_row(*row)
        grid.add_section()
    return grid
