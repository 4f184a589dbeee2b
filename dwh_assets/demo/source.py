"""A seeded airline source that can move on day by day.

Every value is a hash of the seed and of what it describes, and the generator keeps its own plans in the schema
`demo`. So one pass over many days equals many passes over one, and edits to the source do not derail it.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import date, timedelta
from pathlib import Path

from resources.errors import UsageError
from resources.interrupts import on_interrupt
from resources.postgres.session import Server, Session

# The name by which the airline's table files know this source.
NAME = "bookings"
ONE_DAY = timedelta(days=1)
_LAYOUT = ("tables", "generator", "airports", "fleet", "timetable")


@dataclass(frozen=True)
class DemoState:
    """The source holds what happened from first_day to the end of last_day, in UTC."""

    first_day: date
    last_day: date
    bookings_per_day: int
    seed: int


def create(dsn: str, *, days: int, bookings_per_day: int, last_day: date, seed: int = 1) -> None:
    """Replaces the schemas `bookings` and `demo`. A day's bookings vary around bookings_per_day with the weekday."""
    if days < 1 or bookings_per_day < 1:
        raise UsageError("The demo needs at least one day and one booking a day.")
    target = DemoState(last_day - (days - 1) * ONE_DAY, last_day, bookings_per_day, seed)
    with connected(dsn) as session:
        run_scripts(session, _LAYOUT, asdict(target))
        _live_through(session, target, since=target.first_day)
        # Building an index once is several times faster than keeping it up during the load.
        run_scripts(session, ["keys"])
        _commit_and_vacuum(session)


def make_empty(session: Session) -> None:
    """Makes every object that a demo's source may have, without any bookings. It commits nothing."""
    run_scripts(session, [*_LAYOUT, "keys", "notebook"], asdict(DemoState(date.today(), date.today(), 1, 1)))


def advance(dsn: str, days: int = 1) -> date:
    """Moves the source on, one transaction a day, and returns its new last day."""
    if days < 1:
        raise UsageError("The demo can only advance by one day or more.")
    with connected(dsn) as session:
        for _ in range(days):
            if (current := _read_state(session, "FOR UPDATE")) is None:
                raise UsageError("There is no demo source to advance. Run dwh demo first.")
            day = current.last_day + ONE_DAY
            _live_through(session, replace(current, last_day=day), since=day)
            session.commit()
        _commit_and_vacuum(session)
    return day


def state(dsn: str) -> DemoState | None:
    """Returns what the source was generated from, or None if the database holds no demo."""
    with connected(dsn) as session:
        return _read_state(session)


@contextmanager
def connected(dsn: str) -> Iterator[Session]:
    server = Server(lambda: dsn, "the demo's source", "UTC")
    with on_interrupt(server.cancel), server.session() as session:
        yield session


def run_scripts(session: Session, names: Iterable[str], parameters: Mapping[str, object] | None = None) -> None:
    for name in names:
        session.execute(Path(__file__).with_name(f"{name}.sql").read_text(encoding="utf-8"), parameters)


def _live_through(session: Session, target: DemoState, *, since: date) -> None:
    """Generates what happens from the day `since` to the target's last day."""
    parameters = {**asdict(target), "since": since, "until": target.last_day + ONE_DAY}
    run_scripts(session, ["schedule", "sell", "fly"], parameters)
    session.execute("UPDATE demo.state SET last_day = %s", [target.last_day])


def _read_state(session: Session, lock: str = "") -> DemoState | None:
    select = f"SELECT first_day, last_day, bookings_per_day, seed FROM demo.state {lock}"
    rows = session.rows(select) if session.exists("demo.state") else []
    return DemoState(*rows[0]) if rows else None


def _commit_and_vacuum(session: Session) -> None:
    tables = session.rows(
        "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE schemaname IN ('bookings', 'demo')"
    )
    session.commit()
    session.connection.autocommit = True
    session.execute(f"VACUUM (ANALYZE) {', '.join(table for (table,) in tables)}")
