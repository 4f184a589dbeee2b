"""What is asked of a table's load, what comes of it, and what the loads of all kinds of table share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, Generic, TypeVar

from asset_checks.check import Check
from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.table import Engine, Table
from dwh_assets.loading.state.change_log import Change, record_publish
from dwh_assets.loading.state.ledger import Day, TableRecord, write_days, write_table
from dwh_assets.loading.state.results import Result, write_results
from resources.postgres.session import Session
from resources.sql import NO_DAY

if TYPE_CHECKING:
    from dwh_assets.loading.run.turn import Turn

T = TypeVar("T", bound=Table, covariant=True)


def engine_of(setting: str) -> tuple[Engine, str]:
    """The engine that a run's setting is for, and its name there."""
    name = setting.removeprefix("clickhouse.")
    return "greenplum" if name == setting else "clickhouse", name


@dataclass(frozen=True)
class Request:
    batch_id: str
    tables: frozenset[str]
    # The days that a click or a backfill chose. A sync chooses none.
    days: frozenset[date] = frozenset()
    # Tables whose published rows are to be checked again, and not loaded.
    audits: frozenset[str] = frozenset()
    # Engine settings, over those of the project and the table files. See `engine_of`.
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    change: Change = field(default_factory=Change)
    # The days that were published, with the rows that each has now.
    days: Mapping[date, int] = field(default_factory=dict)
    checks: tuple[str, ...] = ()
    results: tuple[Result, ...] = ()
    # Why what was asked for is not done. With any of these, the table's dependants in the run do not start.
    failures: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class Load(ABC, Generic[T]):
    def __init__(self, table: T, turn: "Turn") -> None:
        self.table = table
        self.turn = turn
        self.catalog = turn.catalog
        self.ledger = turn.ledger

    @abstractmethod
    def run(self, request: Request) -> Outcome:
        """Does what is due, and the chosen days in full."""

    @abstractmethod
    def audit(self, request: Request) -> Outcome:
        """Checks what is published, and writes only the results."""

    def prepare(self) -> None:
        """Raises if the table cannot be loaded at all. No table of the run is written before this."""

    def is_due_unasked(self) -> bool:
        """As far as can be told without asking a source database."""
        return self.is_due()

    def is_due(self) -> bool:
        name, record = self.table.name, self.ledger.table(self.table.name)
        if record.due or record.version != self.table.version:
            return True
        if self.ledger.open_days(name):
            # What kept a day back may lie anywhere upstream.
            watched = self.catalog.upstream(self.table.reads)
        elif any(day.revisit for day in self.ledger.days(name).values()):
            return True
        else:
            watched = set(self.table.reads)
        return any(self.ledger.table(other).seq != record.seen.get(other, 0) for other in watched)

    def unsettled_days(self) -> set[date]:
        """The days on which the published rows are known not to be the ones that are due."""
        return {day for day, record in self.ledger.days(self.table.name).items() if record.state != "loaded"}

    def chosen(self, request: Request) -> frozenset[date]:
        return request.days if self.table.day or not request.days else frozenset({NO_DAY})

    def engine_settings(self, request: Request) -> dict[str, str]:
        given = {engine_of(setting): value for setting, value in request.settings.items()}
        own = {name: value for (engine, name), value in given.items() if engine == self.table.engine}
        return self.catalog.engine_settings(self.table) | own

    def accepted(self) -> set[tuple[str, date, str]]:
        """(check, day, digest) of each acceptance."""
        query = "SELECT check_name, day, digest FROM dq.acceptances WHERE table_name = %s"
        return set(self.ledger.read(query, self.table.name))

    def record_audit(
        self, session: Session, batch_id: str, days: Collection[date], results: Sequence[Result]
    ) -> Outcome:
        """Replaces the results of the last audit, inside `bookkeeping`."""
        checks = self.audit_checks()
        session.execute("DELETE FROM dq.results WHERE table_name = %s AND mode = 'audit'", [self.table.name])
        write_results(session, self.table.name, "audit", batch_id, checks, days, results)
        failures = tuple(result.message for result in results if result.status == "failed")
        return Outcome(checks=tuple(check.name for check in checks), results=tuple(results), failures=failures)

    def audit_checks(self) -> list[Check]:
        return [check for check in checks_of(self.table, self.catalog) if not check.loads_only]

    def read_upto(self) -> int:
        """The last publish that every dependant has seen. One that was never loaded needs none of them."""
        name = self.table.name
        readers = (self.ledger.table(reader) for reader in self.catalog.readers[name])
        return min((r.seen.get(name, 0) for r in readers if r.version), default=self.ledger.table(name).seq)

    def record(self, session: Session, days: Mapping[date, Day], change: Change, **fields: object) -> None:
        """Enters a load in the ledger, inside `bookkeeping`. `fields` are those of its TableRecord."""
        name, before, known = self.table.name, self.ledger.table(self.table.name), self.ledger.days(self.table.name)
        days = {day: record for day, record in days.items() if known.get(day) != record}
        # A day downstream may be waiting only for this table to catch up, with or without a change.
        waiting = session.rows("SELECT DISTINCT table_name FROM meta.days WHERE state = 'waiting'")
        is_awaited = self.catalog.downstream(self.catalog.readers[name]).intersection(other for (other,) in waiting)
        seq = before.seq + bool(change or days or before.version is None or is_awaited)
        if seq > before.seq:
            record_publish(session, name, seq, change, self.read_upto())
        seen = {other: self.ledger.table(other).seq for other in self.catalog.upstream(self.table.reads)}
        write_days(session, name, days)
        write_table(session, name, replace(TableRecord(self.table.version, seq, seen), **fields))  # type: ignore[arg-type]
