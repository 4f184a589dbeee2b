"""A seeded airline source that can move on day by day.

Every value is a hash of the seed and of what it describes, and the generator keeps its own plans in the schema
`demo`. So one pass over many days equals many passes over one, and edits to the source do not derail it.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import date, timedelta
from importlib.resources import files

import psycopg2
from psycopg2.extensions import connection as Connection
from psycopg2.extensions import cursor as Cursor

from resources.errors import UsageError
from resources.interrupts import on_interrupt
from resources.postgres.session import StatementError

ONE_DAY = timedelta(days=1)


@dataclass(frozen=True)
class DemoState:
    """The source holds what happened from first_day to the end of last_day, in UTC."""

    first_day: date
    last_day: date
    bookings_per_day: int
    seed: int


def create(dsn: str, *, days: int, bookings_per_day: int, last_day: date, seed: int = 1) -> None:
    """Replace the schemas `bookings` and `demo`. A day's bookings vary around bookings_per_day with the weekday."""
    if days < 1 or bookings_per_day < 1:
        raise UsageError("The demo needs at least one day and one booking a day.")
    target = DemoState(last_day - (days - 1) * ONE_DAY, last_day, bookings_per_day, seed)
    with _connected(dsn) as connection:
        with _transaction(connection) as cursor:
            _run(cursor, ["tables", "generator", "airports", "fleet", "timetable"], asdict(target))
            _live_through(cursor, target, since=target.first_day)
            # Building an index once is several times faster than keeping it up during the load.
            _run(cursor, ["keys"], {})
        _vacuum(connection)


def advance(dsn: str, days: int = 1) -> date:
    """Move the source on, one transaction a day, and return its new last day."""
    if days < 1:
        raise UsageError("The demo can only advance by one day or more.")
    with _connected(dsn) as connection:
        for _ in range(days):
            with _transaction(connection) as cursor:
                current = _read_state(cursor, lock=True)
                if current is None:
                    raise UsageError("There is no demo source to advance. Run dwh demo first.")
                day = current.last_day + ONE_DAY
                _live_through(cursor, replace(current, last_day=day), since=day)
        _vacuum(connection)
    return day


def state(dsn: str) -> DemoState | None:
    """Return what the source was generated from, or None if the database holds no demo."""
    with _connected(dsn) as connection, connection.cursor() as cursor:
        return _read_state(cursor, lock=False)


def _live_through(cursor: Cursor, target: DemoState, *, since: date) -> None:
    parameters = {**asdict(target), "since": since, "until": target.last_day + ONE_DAY}
    _run(cursor, ["schedule", "sell", "fly"], parameters)
    cursor.execute("UPDATE demo.state SET last_day = %s", [target.last_day])


def _read_state(cursor: Cursor, *, lock: bool) -> DemoState | None:
    cursor.execute("SELECT WHERE to_regclass('demo.state') IS NOT NULL")
    if not cursor.rowcount:
        return None
    cursor.execute(f"SELECT first_day, last_day, bookings_per_day, seed FROM demo.state {'FOR UPDATE' if lock else ''}")
    row = cursor.fetchone()
    return DemoState(*row) if row else None


def _run(cursor: Cursor, scripts: list[str], parameters: dict[str, object]) -> None:
    for script in scripts:
        cursor.execute(files("dwh_assets.demo").joinpath(f"{script}.sql").read_text(encoding="utf-8"), parameters)


@contextmanager
def _connected(dsn: str) -> Iterator[Connection]:
    try:
        with closing(psycopg2.connect(dsn)) as connection, on_interrupt(connection.cancel):
            yield connection
    except psycopg2.Error as error:
        raise StatementError("The demo's source", error) from None


@contextmanager
def _transaction(connection: Connection) -> Iterator[Cursor]:
    with connection, connection.cursor() as cursor:
        cursor.execute("SET LOCAL timezone = 'UTC'; SET LOCAL jit = off")
        yield cursor


def _vacuum(connection: Connection) -> None:
    connection.autocommit = True
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE schemaname IN ('bookings', 'demo')"
        )
        cursor.execute(f"VACUUM (ANALYZE) {', '.join(table for (table,) in cursor.fetchall())}")
