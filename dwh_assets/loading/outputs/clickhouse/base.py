"""What the loads on ClickHouse share.

ClickHouse has no transactions. So a load notes in the ledger what it is about to write, writes it in a way that can
be repeated, and records it as done last.
"""

import threading
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import date, timedelta
from typing import TYPE_CHECKING, ClassVar, TypeVar
from weakref import WeakKeyDictionary

from asset_checks.check import Finding, Phase
from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.loading.load import Load, Outcome, Request
from dwh_assets.loading.state import pairing
from dwh_assets.loading.state.change_log import Change
from dwh_assets.loading.state.ledger import Day, bookkeeping, write_days
from dwh_assets.loading.state.results import write_results
from dwh_assets.loading.verdict import Judge, Verdict
from dwh_assets.schema.clickhouse_drift import Difference, differences, identity, pending_in_clickhouse
from dwh_assets.schema.drift import refuse_drift
from resources import clock
from resources.clickhouse.session import ClickHouseSession
from resources.clickhouse.sql import day_or_none, on_days
from resources.errors import UsageError
from resources.postgres.session import Session

if TYPE_CHECKING:
    from dwh_assets.loading.run.turn import Turn

C = TypeVar("C", bound=ClickHouseTable, covariant=True)

# The `basis` of a day whose rows have been dropped. Its `source` still says how many it had.
EXPIRED = "expired"
_DRIFT: "WeakKeyDictionary[Turn, list[Difference]]" = WeakKeyDictionary()
_DRIFT_GUARD = threading.Lock()


class ClickHouseLoad(Load[C]):
    # Engine settings that suit this kind of load. Those of the project, the table file and the run come after them.
    tuning: ClassVar[Mapping[str, str]] = {}

    @abstractmethod
    def load(self, session: ClickHouseSession, request: Request) -> Outcome:
        """Ends with `conclude`."""

    @abstractmethod
    def inspect(self, session: ClickHouseSession) -> tuple[Collection[date], list[Finding]]:
        """The published days that can be checked, and the findings on them."""

    def prepare(self) -> None:
        names = {self.table.name, *self.table.reads, *self.also_writes()}
        refuse_drift("ClickHouse", [found for found in _drift(self.turn) if found.table.name in names])

    def also_writes(self) -> Iterable[str]:
        return ()

    def is_due(self) -> bool:
        unfinished = any(day.revisit for day in self.ledger.days(self.table.name).values())
        return super().is_due() or unfinished or bool(self.expiring())

    def run(self, request: Request) -> Outcome:
        self.ledger.forget(self.table.name)
        with self.session(request) as session:
            session.end_others(self._label)
            return self.load(session, request)

    def audit(self, request: Request) -> Outcome:
        with self.session(request) as session:
            days, findings = self.inspect(session)
        results = self.judge(findings, is_audit=True).results
        with self.recording() as books:
            return self.record_audit(books, request.batch_id, days, results)

    def session(self, request: Request) -> AbstractContextManager[ClickHouseSession]:
        return self.turn.engines.clickhouse.session(
            {**self.tuning, **self.engine_settings(request), "log_comment": self._label}
        )

    @property
    def _label(self) -> str:
        return f"dwh {self.table.name}"

    @contextmanager
    def recording(self) -> Iterator[Session]:
        try:
            with self.turn.warehouse.session() as books, bookkeeping(books):
                yield books
        finally:
            self.ledger.forget(self.table.name)

    def judge(self, findings: Iterable[Finding], is_audit: bool = False) -> Verdict:
        table = self.table

        def excuse(finding: Finding) -> str | None:
            can_lag = is_audit and finding.check.category == "between layers"
            return "the next sync" if can_lag and self.lags_on(finding.day) else None

        judge = Judge(table, self.catalog.personal(table), self.accepted(), {}, excuse, lambda _: None, is_audit)
        return Verdict(tuple(judge(findings)))

    def lags_on(self, day: date) -> bool:
        record = self.ledger.days(self.table.name).get(day, Day())
        return self.turn.is_behind(self.table.name) or record.state != "loaded" or record.revisit

    def conclude(
        self, books: Session, request: Request, days: Mapping[date, Day], change: Change, verdict: Verdict
    ) -> Outcome:
        """Records the days that were checked, inside `recording`. Those that the verdict holds are marked so."""
        name, held, known = self.table.name, verdict.held, self.ledger.days(self.table.name)
        records = {day: replace(record, state="loaded", reason="") for day, record in days.items()}
        for day, why in held.items():
            records[day] = replace(days.get(day) or known.get(day, Day()), state="held", reason=why)
        checks = [check for check in checks_of(self.table, self.catalog) if check.phase != Phase.AUDIT]
        self.record(books, records, change)
        books.execute(
            "DELETE FROM dq.results WHERE table_name = %s AND mode = 'audit' AND day = ANY(%s::date[])",
            [name, list(records.keys() - held.keys())],
        )
        write_results(books, name, "load", request.batch_id, checks, records.keys(), verdict.results)
        chosen = self.chosen(request)
        return Outcome(
            change,
            {day: record.rows for day, record in records.items() if day not in held},
            tuple(check.name for check in checks),
            verdict.results,
            tuple(
                why for day, why in held.items() if (day in chosen if chosen else known.get(day, Day()).state != "held")
            ),
        )

    def census(self, session: ClickHouseSession, rows: str, days: Iterable[date] | None = None) -> dict[date, int]:
        """The rows of each day in one of the table's stores."""
        return census(session, self.table, rows, days)

    def expiring(self) -> set[date]:
        """The days that are old enough to go, and that no table still needs."""
        if not self.table.keep_days:
            return set()
        edge = clock.now().date() - timedelta(self.table.keep_days)
        days = self.ledger.days(self.table.name)
        old = {day for day, record in days.items() if day < edge and record.source.rows and record.basis != EXPIRED}
        return old and old - self.still_needed(old)

    def still_needed(self, days: set[date]) -> set[date]:
        name, needed = self.table.name, set()
        for reader in self.catalog.readers[name]:
            if self.ledger.table(reader).seen.get(name, 0) != self.ledger.table(name).seq:
                return days
            needed |= {day for day, record in self.ledger.days(reader).items() if record.reason or record.revisit}
        return needed

    def expire(self, session: ClickHouseSession) -> None:
        """Whole days go at once. A TTL would take a day in pieces, and whether or not it has been read."""
        if days := self.expiring():
            session.drop_days(self.table.store.rep, days)
            known = self.ledger.days(self.table.name)
            with self.recording() as books:
                write_days(books, self.table.name, {day: replace(known[day], rows=0, basis=EXPIRED) for day in days})
                self.note_expiry(books, days)

    def note_expiry(self, books: Session, days: Collection[date]) -> None:
        """What else to record with it."""


def census(
    session: ClickHouseSession, table: ClickHouseTable, rows: str, days: Iterable[date] | None
) -> dict[date, int]:
    day = table.day_sql
    counted = session.rows(f"SELECT {day_or_none(day)}, count() FROM {rows} WHERE {on_days(day, days)} GROUP BY 1")
    return {date.fromisoformat(day): count for day, count in counted if count}


def change_of(days: Mapping[date, Day], before: Mapping[date, Day]) -> Change:
    """Of days that were written whole."""
    counts = {day: (before.get(day, Day()).rows, record.rows) for day, record in days.items()}
    grown = {day: new - old for day, (old, new) in counts.items() if old or new}
    inserted, removed = (sum(max(sign * more, 0) for more in grown.values()) for sign in (1, -1))
    return Change(inserted, sum(map(min, counts.values())), removed, grown)


def as_figures(name: str, counts: Mapping[date, int]) -> dict[date, dict[str, int]]:
    return {day: {name: count} for day, count in counts.items()}


def _drift(turn: "Turn") -> list[Difference]:
    """Asked once in a turn. The session stays open, so that the embedded engine starts once too."""
    with _DRIFT_GUARD:
        if turn not in _DRIFT:
            session = turn.cleanup.enter_context(turn.engines.clickhouse.session())
            if behind := pending_in_clickhouse(session, turn.catalog.folder):
                raise UsageError(f"ClickHouse lacks migration {behind[0]}. Run dwh migrate.")
            found = list(differences(session, turn.catalog.of_kind(ClickHouseTable)))
            if migrated := identity(session):
                pairing.verify(turn.ledger, migrated)
            _DRIFT[turn] = found
        return _DRIFT[turn]
