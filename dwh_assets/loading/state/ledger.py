"""The warehouse's own record of what is published, held and due. It, not Dagster's event log, decides."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

from asset_checks.subject import Fingerprint
from resources.postgres.session import Session
from resources.warehouse import lock_until_commit

State = Literal["loaded", "held", "waiting"]


@dataclass(frozen=True)
class Day:
    state: State = "loaded"
    rows: int = 0
    # Of an extract: the source's day when it was last tried, and a digest of the days that it is dated through.
    source: Fingerprint = field(default_factory=Fingerprint)
    basis: str = ""
    # It keeps a row whose key has moved to a day that is not published yet.
    revisit: bool = False
    reason: str = ""


@dataclass(frozen=True)
class TableRecord:
    # None until the first load.
    version: str | None = None
    seq: int = 0
    seen: Mapping[str, int] = field(default_factory=dict)
    due: bool = False
    unanalyzed_rows: int = 0


@dataclass(frozen=True)
class Publish:
    seq: int
    bulk: bool
    inserted: int
    updated: int
    removed: int
    days: Sequence[date]


class Ledger:
    """Reads through one session, from any thread, and remembers what it has read."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._guard = threading.RLock()
        self._tables: dict[str, TableRecord] | None = None
        self._days: dict[str, dict[date, Day]] = {}
        self._publishes: dict[str, list[Publish]] = {}

    def read(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._guard:
            rows = self._session.rows(sql, parameters or None)
            # An open transaction would keep vacuum from the rows that the loads replace.
            self._session.commit()
            return rows

    def table(self, name: str) -> TableRecord:
        with self._guard:
            if self._tables is None:
                rows = self.read("SELECT table_name, version, seq, seen, due, unanalyzed_rows FROM meta.tables")
                self._tables = {name: TableRecord(*record) for name, *record in rows}
            return self._tables.get(name, TableRecord())

    def days(self, name: str) -> Mapping[date, Day]:
        with self._guard:
            if name not in self._days:
                rows = self.read(
                    "SELECT day, state, row_count, source_rows, source_hash, basis, revisit, reason"
                    " FROM meta.days WHERE table_name = %s",
                    name,
                )
                self._days[name] = {
                    day: Day(state, count, Fingerprint(source_rows, int(source_hash)), *rest)
                    for day, state, count, source_rows, source_hash, *rest in rows
                }
            return self._days[name]

    def publishes(self, name: str) -> Sequence[Publish]:
        with self._guard:
            if name not in self._publishes:
                query = "SELECT seq, bulk, inserted, updated, removed, days FROM meta.publishes WHERE table_name = %s"
                self._publishes[name] = [Publish(*row) for row in self.read(query, name)]
            return self._publishes[name]

    def open_days(self, name: str) -> dict[date, Day]:
        """Those that are held or waiting."""
        return {day: record for day, record in self.days(name).items() if record.state != "loaded"}

    def unfinished_days(self, name: str) -> set[date]:
        """Those that every load of the table takes up again."""
        return {day for day, record in self.days(name).items() if record.state != "loaded" or record.revisit}

    def rows(self, name: str) -> int:
        return sum(day.rows for day in self.days(name).values())

    def fact(self, name: str) -> str | None:
        rows = self.read("SELECT value FROM meta.facts WHERE name = %s", name)
        return rows[0][0] if rows else None

    def forget(self, name: str) -> None:
        with self._guard:
            self._tables = None
            self._days.pop(name, None)
            self._publishes.pop(name, None)


@contextmanager
def bookkeeping(session: Session) -> Iterator[None]:
    """The end of a transaction: its writes to meta and dq, then the commit.

    One at a time, because Greenplum locks a whole table for a DELETE and two writers would deadlock.
    """
    lock_until_commit(session, "bookkeeping")
    yield
    session.commit()


def write_table(session: Session, name: str, record: TableRecord) -> None:
    session.execute(
        "DELETE FROM meta.tables WHERE table_name = %s; INSERT INTO meta.tables VALUES (%s, %s, %s, %s, %s, %s, now())",
        [name, name, record.version, record.seq, json.dumps(record.seen), record.due, record.unanalyzed_rows],
    )


def write_days(session: Session, name: str, days: Mapping[date, Day]) -> None:
    if days:
        session.execute("DELETE FROM meta.days WHERE table_name = %s AND day = ANY(%s)", [name, list(days)])
        rows = [(name, day, d.state, d.rows, *d.source, d.basis, d.revisit, d.reason) for day, d in days.items()]
        session.insert("meta.days", rows)


def write_fact(session: Session, name: str, value: str) -> None:
    session.execute(
        "DELETE FROM meta.facts WHERE name = %s; INSERT INTO meta.facts VALUES (%s, %s)", [name, name, value]
    )


def mark_due(session: Session, name: str) -> None:
    session.execute("UPDATE meta.tables SET due = true WHERE table_name = %s", [name])
