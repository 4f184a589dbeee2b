"""Stage, check, swap: the load of a ClickHouse table that is refreshed by partition."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TypeVar

from asset_checks.check import Finding
from asset_checks.clickhouse import ClickHouseCheck, ClickHouseSubject
from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.clickhouse.swapped import SwappedTable
from dwh_assets.catalog.clickhouse.table import Store
from dwh_assets.loading.inputs.messages.arrivals import stamp
from dwh_assets.loading.load import Outcome, Request
from dwh_assets.loading.outputs.clickhouse.base import ClickHouseLoad, change_of
from dwh_assets.loading.state.change_log import unseen
from dwh_assets.loading.state.ledger import Day, write_days
from resources import clock
from resources.clickhouse.session import ClickHouseError, ClickHouseSession
from resources.clickhouse.sql import listed, literal, on_days
from resources.errors import DwhError
from resources.sql import NO_DAY

S = TypeVar("S", bound=SwappedTable, covariant=True)
# None stands for all of them.
Days = frozenset[date] | None


@dataclass(frozen=True)
class Footing:
    """What the inputs held, once the days had been built and checked."""

    # The days that they no longer hold whole.
    lost: frozenset[date] = frozenset()
    basis: Mapping[date, str] = field(default_factory=dict)


class Swap(ClickHouseLoad[S]):
    @abstractmethod
    def has_days_of_inputs(self) -> bool:
        """Whether a change in a day of an input affects that day here, and no other."""

    @abstractmethod
    def stage(self, session: ClickHouseSession, into: str, stamps: str, days: Days) -> None:
        """`into` names the stage and its columns, and `stamps` are the values of the last two."""

    def resolve(self, select: str, days: Days) -> str:
        return select

    def reconcile(self, subject: ClickHouseSubject, days: Days) -> list[Finding]:
        return []

    def footing(self, session: ClickHouseSession, days: Collection[date]) -> Footing:
        return Footing()

    def plan(self, session: ClickHouseSession, request: Request) -> Days:
        table = self.table
        changes = [unseen(self.ledger, name, table.name) for name in table.reads]
        days = self.ledger.unfinished_days(self.table.name)
        days |= self.chosen(request) | {day for change in changes for day in change.days}
        if self.ledger.table(table.name).version != table.version or any(change.bulk for change in changes):
            return None
        return None if days and not self.has_days_of_inputs() else frozenset(days)

    def load(self, session: ClickHouseSession, request: Request) -> Outcome:
        table, known = self.table, self.ledger.days(self.table.name)
        scope = self.plan(session, request)
        staged, days, findings = {}, set(), []
        if scope is None or scope:
            staged = self._fill_stage(session, request, scope)
            findings = self._check(session, self._stage.dist, scope)
            days = {*staged, *self.census(session, table.rows, scope), *(finding.day for finding in findings)}
            days |= {day for day in known if scope is None or day in scope} | (set() if table.day else {NO_DAY})
        footing = self.footing(session, days)
        verdict = self.judge(finding for finding in findings if finding.day not in footing.lost)
        if good := days - footing.lost - verdict.held.keys():
            self._swap(session, good)
        if staged:
            session.truncate(self._stage.rep)
        records = {day: Day(rows=staged.get(day, 0), basis=footing.basis.get(day, "")) for day in good}
        change = change_of(records, known)
        records |= {day: replace(known[day], revisit=False) for day in {*footing.lost, *verdict.held} & known.keys()}
        notes = [
            f"{table.name}, {day} stays as it is: rows of its inputs have expired." for day in sorted(footing.lost)
        ]
        with self.recording() as books:
            return replace(self.conclude(books, request, records, change, verdict), notes=tuple(notes))

    def inspect(self, session: ClickHouseSession) -> tuple[Collection[date], list[Finding]]:
        findings = self._check(session, self.table.rows, None)
        days = {*self.ledger.days(self.table.name), *(finding.day for finding in findings)}
        days -= self.footing(session, days).lost
        return days, [finding for finding in findings if finding.day in days]

    @property
    def _stage(self) -> Store:
        return self.table.store.stage()

    def _fill_stage(self, session: ClickHouseSession, request: Request, scope: Days) -> dict[date, int]:
        stage = self._stage
        session.truncate(stage.rep)
        stamps = f"{literal(request.batch_id)}, toDateTime64({literal(stamp(clock.now()))}, 3, 'UTC')"
        self.stage(session, f"{stage.dist} ({listed(self.table.stored)})", stamps, scope)
        session.await_replicas(stage.rep)
        staged = self.census(session, stage.dist)
        if scope and (stray := staged.keys() - scope):
            raise DwhError(f"the inputs' rows of other days gave rows for {min(stray)}. Correct the table file.")
        return staged

    def _swap(self, session: ClickHouseSession, days: Collection[date]) -> None:
        table, known = self.table, self.ledger.days(self.table.name)
        # A swap that is cut short can leave old rows beside new ones, so these days stay due until it has ended.
        with self.recording() as books:
            write_days(books, table.name, {day: replace(known.get(day, Day()), revisit=True) for day in days})
        session.replace_days(table.store.rep, days, self._stage.rep)
        session.await_replicas(table.store.rep)

    def _check(self, session: ClickHouseSession, rows: str, days: Days) -> list[Finding]:
        table = self.table
        within = f"(SELECT * FROM {rows} WHERE {on_days(table.day_sql, days)})"
        subject = ClickHouseSubject(session, within, table.key, table.day_sql, lambda text: self.resolve(text, days))
        findings = self.reconcile(subject, days)
        for check in checks_of(table, self.catalog):
            try:
                findings += check.inspect(subject) if isinstance(check, ClickHouseCheck) else []
            except ClickHouseError as error:
                raise DwhError(f"the check {check.name} could not run: {error}") from None
        return findings
