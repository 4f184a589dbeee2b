"""Stage, check, swap: the load of a ClickHouse table that is refreshed by partition."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TypeVar

from asset_checks.check import Finding
from asset_checks.reconciliation import Reconciliation
from asset_checks.run import run_checks
from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.clickhouse.swapped import SwappedTable
from dwh_assets.catalog.clickhouse.table import Store
from dwh_assets.loading.outputs.clickhouse.base import ClickHouseLoad, change_of
from dwh_assets.loading.pipeline import Checked, Entry
from dwh_assets.loading.state.change_log import unseen
from dwh_assets.loading.state.ledger import Day, write_days
from dwh_assets.loading.verdict import Verdict
from resources import clock
from resources.clickhouse.sql import listed, literal, on_days, stamp
from resources.errors import DwhError
from resources.sql import NO_DAY

S = TypeVar("S", bound=SwappedTable, covariant=True)
# None stands for all of them.
Days = frozenset[date] | None


@dataclass(frozen=True)
class Kept:
    """How much of each day the inputs still held, once the days had been built and checked."""

    # The days of which some rows have expired, and which therefore stay as they are.
    expired: frozenset[date] = frozenset()
    input_rows: Mapping[date, Mapping[str, Sequence[int]]] = field(default_factory=dict)


class Swap(ClickHouseLoad[S]):
    @abstractmethod
    def has_days_of_inputs(self) -> bool:
        """Whether a change in a day of an input affects that day here, and no other."""

    @abstractmethod
    def fill(self, into: str, stamps: str, days: Days) -> None:
        """`into` names the stage and its columns, and `stamps` are the values of the last two."""

    def resolve(self, select: str, days: Days) -> str:
        return select

    def reconcile(self, rows: str, days: Days) -> list[Finding]:
        return []

    def kept(self, days: Collection[date]) -> Kept:
        return Kept()

    def stage(self) -> Checked:
        table, scope = self.table, self._scope()
        self._staged: dict[date, int] = {}
        self._days, findings = set[date](), []
        if scope is None or scope:
            self._staged = self._fill_stage(scope)
            findings = self._check(self._stage.dist, scope)
            self._days = {*self._staged, *self.census(table.rows, scope), *(finding.day for finding in findings)}
            self._days |= {day for day in self.ledger.days(table.name) if scope is None or day in scope}
            self._days |= set() if table.day else {NO_DAY}
        self._kept = self.kept(self._days)
        return Checked([finding for finding in findings if finding.day not in self._kept.expired])

    def publish(self, verdict: Verdict) -> list[Finding]:
        table, known, kept = self.table, self.ledger.days(self.table.name), self._kept
        if good := self._days - kept.expired - verdict.unpublished:
            # A swap that is cut short can leave old rows beside new ones, so these days stay due until it has ended.
            with self.ledger.writing(table.name) as books:
                write_days(books, table.name, {day: replace(known.get(day, Day()), revisit=True) for day in good})
            self.session.replace_days(table.store.rep, good, self._stage.rep)
            self.session.await_replicas(table.store.rep)
        if self._staged:
            self.session.truncate(self._stage.rep)
        days = {day: Day(rows=self._staged.get(day, 0), input_rows=kept.input_rows.get(day, {})) for day in good}
        change = change_of(days, known)
        days |= {day: replace(known[day], revisit=False) for day in (self._days - good) & known.keys()}
        notes = (
            f"{table.name}, {day} stays as it is: rows of its inputs have expired." for day in sorted(kept.expired)
        )
        self.written = Entry(change, days, judged=days, rebuilt=days, notes=tuple(notes))
        return []

    def audit(self) -> Checked:
        findings = self._check(self.table.rows, None)
        days = {*self.ledger.days(self.table.name), *(finding.day for finding in findings)}
        days -= self.kept(days).expired
        return self.audited(days, (finding for finding in findings if finding.day in days))

    @property
    def _stage(self) -> Store:
        return self.table.store.stage()

    def _scope(self) -> Days:
        table = self.table
        changes = [unseen(self.ledger, name, table.name) for name in table.reads]
        days = self.ledger.unfinished_days(table.name)
        days |= self.request.days_of(table) | {day for change in changes for day in change.days}
        if self.ledger.table(table.name).version != table.version or any(change.bulk for change in changes):
            return None
        return None if days and not self.has_days_of_inputs() else frozenset(days)

    def _fill_stage(self, scope: Days) -> dict[date, int]:
        stage = self._stage
        self.session.truncate(stage.rep)
        stamps = f"{literal(self.request.run_id)}, toDateTime64({literal(stamp(clock.now()))}, 3, 'UTC')"
        self.fill(f"{stage.dist} ({listed(self.table.stored)})", stamps, scope)
        self.session.await_replicas(stage.rep)
        staged = self.census(stage.dist)
        if scope and (stray := staged.keys() - scope):
            raise DwhError(f"the inputs' rows of other days gave rows for {min(stray)}. Correct the table file.")
        return staged

    def _check(self, rows: str, days: Days) -> list[Finding]:
        within, checks = (
            f"(SELECT * FROM {rows} WHERE {on_days(self.table.day_sql, days)})",
            checks_of(self.table, self.catalog),
        )
        sides = {c.query: (within, f"({self.resolve(c.query, days)})") for c in checks if isinstance(c, Reconciliation)}
        return self.reconcile(within, days) + run_checks(
            self.session, checks, replace(self.subject(within), counterparts=sides)
        )
