"""Stage, check, publish: the load of a table on Greenplum or PostgreSQL, in one transaction."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from functools import partial
from typing import TypeVar

from asset_checks.audit import audit, run
from asset_checks.check import Check, Finding, Phase, RowCheck
from asset_checks.references import NoOrphans
from asset_checks.rules import QueryRule
from asset_checks.subject import Subject
from asset_checks.volume import SteadyVolume
from dwh_assets.analysis.query import parse
from dwh_assets.catalog.checks import checks_of, parent_of
from dwh_assets.catalog.header import Reference
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.entry import Entry, Staged
from dwh_assets.loading.load import Load, Outcome, Request
from dwh_assets.loading.outputs.warehouse.writer import Candidate, Writer
from dwh_assets.loading.recheck import recheck
from dwh_assets.loading.scope import EVERYTHING, Scope
from dwh_assets.loading.selector import Selector
from dwh_assets.loading.state.change_log import Change, unseen
from dwh_assets.loading.state.ledger import Day
from dwh_assets.loading.state.results import Status
from dwh_assets.loading.verdict import Judge, Verdict
from resources.errors import UsageError
from resources.sql import NO_DAY, Statements, literal
from resources.warehouse import lock_until_commit

SQL = Statements(__file__)
W = TypeVar("W", bound=WarehouseTable, covariant=True)


class WarehouseLoad(Load[W]):
    """A subclass says where the rows come from, and what a day may have to wait for."""

    @abstractmethod
    def plan(self, writer: Writer, request: Request) -> Scope:
        """What is due."""

    @abstractmethod
    def stage(self, writer: Writer, scope: Scope, in_place: bool) -> bool:
        """Fills the table itself or STAGE. Returns whether some values did not cast."""

    @abstractmethod
    def empty_days(self, request: Request, subject: Subject) -> set[date]:
        """Days that count as loaded after this load, although it may have seen no row of them."""

    @abstractmethod
    def blocked(self, days: Collection[date]) -> dict[date, str]:
        """Those of the days that must wait, whatever their checks say."""

    @abstractmethod
    def excuse(self, subject: Subject, finding: Finding) -> str | None:
        """What the finding's day is waiting for, if it is no fault of this table."""

    @abstractmethod
    def by_hand(self, subject: Subject) -> Subject:
        """The subject without scratch tables, for a query that a person can run later."""

    def subject(self, writer: Writer, scope: Scope, candidate: Candidate) -> Subject:
        """With what a source says of the rows."""
        return self.plain_subject(writer, scope, candidate)

    def plain_subject(self, writer: Writer, scope: Scope, candidate: Candidate) -> Subject:
        table = self.table
        selector = Selector(self.catalog, table, candidate.has_bad_values)
        whole = candidate.rows if scope.everything or candidate.in_place else SQL.after_publish(table)

        def counterparts(text: str) -> tuple[str, str]:
            if scope.columns(table.day) <= set(parse(text).outputs):
                return candidate.rows, f"({selector.within(parse(text), scope)})"
            return whole, f"({selector.within(parse(text), EVERYTHING)})"

        known = {*self.ledger.days(table.name), *([] if table.day else [NO_DAY])} if scope.everything else set()
        return Subject(
            session=writer.session,
            name=table.name,
            rows=candidate.rows,
            whole=whole,
            table=table.relation,
            live=table.live,
            types={name: table.staged[name].type for name in table.compared},
            key=table.key,
            day=table.day,
            today=self.turn.settings.today(),
            resolve=selector.resolve,
            counterparts=counterparts,
            days=scope.days | candidate.prior_days | known,
            published_rows=self.ledger.rows(table.name),
            vanished=candidate.vanished,
            proved_unique=candidate.proved_unique,
            has_bad_values=candidate.has_bad_values,
        )

    def staged_subject(self, writer: Writer, scope: Scope, candidate: Candidate) -> Subject:
        """With what staging has already proved."""
        return self.subject(writer, scope, candidate)

    def widen(self, scope: Scope, candidate: Candidate, subject: Subject, findings: Sequence[Finding]) -> Scope:
        """A verdict is always on a whole day: so is one on a day that has a result other than a pass on record."""
        doubtful = self.ledger.read(
            "SELECT DISTINCT day FROM dq.results WHERE table_name = %s AND mode = 'load' AND status <> 'passed'",
            self.table.name,
        )
        days = {finding.day for finding in findings} | candidate.stray_days
        return scope.with_days(days | (subject.days & {day for (day,) in doubtful}), bool(self.table.day))

    def can_judge(self, check: Check) -> bool:
        """Whether this load has what the check needs."""
        return True

    def day_record(self, day: date, subject: Subject, record: Day) -> Day:
        return record

    def run(self, request: Request) -> Outcome:
        with self._writing(request) as writer:
            writer.prepare()
            staged, findings = self.stage_and_check(writer, self._scope(writer, request))
            staged, findings = self._with_empty_days(staged, findings, request)
            verdict, change = self._publish(writer, staged, findings)
            return Entry(self, writer, staged, verdict, change).commit(request)

    def audit(self, request: Request) -> Outcome:
        with self._writing(request) as writer:
            return recheck(self, writer, request.batch_id)

    def checks(self, *phases: Phase) -> list[Check]:
        return [c for c in checks_of(self.table, self.catalog) if c.phase in phases and self.can_judge(c)]

    def quarantining(self) -> list[RowCheck]:
        return [
            c for c in checks_of(self.table, self.catalog) if isinstance(c, RowCheck) and c.on_failure == "quarantine"
        ]

    def stage_and_check(self, writer: Writer, scope: Scope) -> tuple[Staged, list[Finding]]:
        untouched = writer.is_untouched()
        while True:
            with writer.session.savepoint():
                if untouched:
                    writer.skip_log()
                has_bad_values = self.stage(writer, scope, untouched)
                if untouched and not has_bad_values:
                    candidate = writer.filled_in_place()
                else:
                    candidate = writer.compare(scope, has_bad_values)
                subject, findings = audit(self.checks(Phase.STAGED), self.staged_subject(writer, scope, candidate))
                wider = scope if scope.everything else self.widen(scope, candidate, subject, findings)
                if wider == scope:
                    return Staged(scope, candidate, subject), findings
                writer.session.undo()
            scope = wider

    def days_with_result(self, check: str, *statuses: Status) -> set[date]:
        found = self.ledger.read(
            "SELECT day FROM dq.results WHERE table_name = %s AND mode = 'load' AND check_name = %s AND status IN %s",
            self.table.name,
            check,
            statuses,
        )
        return {day for (day,) in found}

    def days_of_other_changes(self) -> set[date]:
        """A rule across tables is also checked on the days on which the other tables changed."""
        name, days = self.table.name, set[date]()
        for other in {
            other for check in self.checks(Phase.WRITTEN) if isinstance(check, QueryRule) for other in check.reads
        }:
            if change := unseen(self.ledger, other, name):
                same_days = self.catalog.calendar(other) == self.catalog.calendar(name) and not change.bulk
                days |= change.days.keys() if same_days else self.ledger.days(name).keys()
        return days

    def judge(self, subject: Subject) -> Judge:
        def query(finding: Finding) -> str | None:
            bad_rows = finding.check.bad_rows(replace(self.by_hand(subject), days=frozenset({finding.day})))
            return bad_rows and SQL.by_hand(bad_rows, literal(finding.day))

        personal = self.catalog.personal(self.table)
        return Judge(self.table, personal, self.accepted(), subject.census, partial(self.excuse, subject), query)

    @contextmanager
    def _writing(self, request: Request) -> Iterator[Writer]:
        name = self.table.name
        with self.turn.pool.session(self.turn._session.dialect.load_settings | self._settings(request)) as session:
            # The turn keeps other runs out. This lock also outwaits the last commit of a run that was killed.
            lock_until_commit(session, name)
            self.ledger.forget(name)
            try:
                yield Writer(session, self.table, request.batch_id)
            finally:
                self.ledger.forget(name)

    def _settings(self, request: Request) -> dict[str, str]:
        settings = self.engine_settings(request)
        if fixed := list(filter(self.turn.warehouse.keeps_fixed, settings)):
            raise UsageError(f"{fixed[0]} cannot be set, because it changes how values are read. Remove it.")
        return settings

    def _scope(self, writer: Writer, request: Request) -> Scope:
        """Leaves the session set for lookups, unless the scope is the whole table."""
        session, own = writer.session, self._settings(request)
        lookups = {name: value for name, value in session.dialect.lookup_settings.items() if name not in own}
        for_whole = session.settings(lookups)
        session.configure(lookups, until_commit=True)
        scope = self._with_rechecks(writer, self.plan(writer, request))
        if not scope.everything:
            return scope
        session.configure(for_whole, until_commit=True)
        return scope.with_days(self.chosen(request), bool(self.table.day))

    def _with_rechecks(self, writer: Writer, scope: Scope) -> Scope:
        """Adds the days whose verdict may have changed with another table, although their own rows have not."""
        table = self.table
        if scope.everything or not table.references:
            return scope
        changes = {one.table: unseen(self.ledger, one.table, table.name) for one in table.references}
        days = self.days_with_result(NoOrphans.name, "warned", "quarantined") if any(changes.values()) else set()
        if shrunk := [one for one in table.references if self._may_have_lost_keys(one, changes[one.table])]:
            check = NoOrphans(parents=tuple(parent_of(reference, self.catalog) for reference in shrunk))
            orphans = check.bad_rows(self.plain_subject(writer, scope, Candidate(table.live_rows)))
            days |= {day for (day,) in writer.session.query(f"SELECT DISTINCT _day FROM ({orphans}) AS orphans")}
        return scope.with_days(days, bool(table.day))

    def _may_have_lost_keys(self, reference: Reference, change: Change) -> bool:
        parent = self.catalog.get(reference.table, WarehouseTable)
        by_key = set(self.catalog.referred(reference)) <= {*parent.key, parent.surrogate_key}
        return bool(change.bulk or change.removed or (change.updated and not by_key))

    def _with_empty_days(
        self, staged: Staged, findings: list[Finding], request: Request
    ) -> tuple[Staged, list[Finding]]:
        subject = staged.subject
        new = frozenset(self.empty_days(request, subject) - self.ledger.days(self.table.name).keys() - subject.days)
        of_counts = [check for check in self.checks(Phase.STAGED) if isinstance(check, SteadyVolume)]
        more = run(of_counts, replace(subject, days=new)) if new else []
        return replace(staged, subject=replace(subject, days=subject.days | new)), findings + more

    def _publish(self, writer: Writer, staged: Staged, findings: Sequence[Finding]) -> tuple[Verdict, Change]:
        """Writes the good days. A check of the written table that fails more days has them taken back."""
        subject, onlookers, judge = staged.subject, staged.scope.onlookers, self.judge(staged.subject)
        blocked = self.blocked(subject.days - onlookers)
        verdict = Verdict(tuple(judge(f for f in findings if f.day not in blocked and f.day not in onlookers)), blocked)
        while True:
            withheld = verdict.withheld | onlookers
            with writer.session.savepoint():
                rejected = {check: verdict.quarantined(check) - withheld for check in self.quarantining()}
                writer.set_aside(rejected, subject, staged.candidate)
                change = writer.publish(staged.candidate, except_days=withheld)
                written = replace(subject, days=subject.days - withheld, proved_unique=writer.enforced())
                findings = run(self.checks(Phase.WRITTEN), written) if written.days else []
                results = judge(finding for finding in findings if finding.day not in withheld)
                failing = verdict.plus(results).withheld
                if failing <= withheld:
                    return verdict.plus(results), change
                writer.session.undo()
            verdict = verdict.plus(result for result in results if result.finding.day in failing)
