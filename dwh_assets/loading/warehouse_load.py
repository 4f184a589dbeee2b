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
from asset_checks.subject import Subject
from dwh_assets.catalog.checks import checks_of, parent_of
from dwh_assets.catalog.query import parse
from dwh_assets.catalog.table import SelectTable, WarehouseTable
from dwh_assets.loading.changes import Change, unseen
from dwh_assets.loading.ledger import Day, State, bookkeeping
from dwh_assets.loading.load import Load, Outcome, Request
from dwh_assets.loading.results import write_results
from dwh_assets.loading.scope import EVERYTHING, Scope
from dwh_assets.loading.selector import Selector
from dwh_assets.loading.verdict import Judge, Verdict
from dwh_assets.loading.writer import STAGE, Candidate, Writer
from resources.sql import NO_DAY, Statements, literal
from resources.warehouse import lock_until_commit

SQL = Statements(__file__)
W = TypeVar("W", bound=WarehouseTable, covariant=True)

# Past both of these, following the changed rows one by one costs a dependant more than recomputing itself.
_BULK_ROWS, _BULK_SHARE = 100_000, 0.4
_STALE_STATISTICS = 0.1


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
            scope = self.plan(writer, request)
            scope, candidate, subject, findings = self._stage_and_check(writer, self._with_orphans(writer, scope))
            unseen_days = self.empty_days(request, subject) - self.ledger.days(self.table.name).keys()
            subject = replace(subject, days=subject.days | unseen_days)
            judge = self._judge(subject)
            blocked = self.blocked(subject.days - scope.onlookers)
            verdict = Verdict(tuple(judge(f for f in findings if f.day not in {*blocked, *scope.onlookers})), blocked)
            verdict, change = self._publish(writer, scope, candidate, subject, verdict, judge)
            return self._commit(writer, request, scope, candidate, subject, verdict, change)

    def audit(self, request: Request) -> Outcome:
        table = self.table
        if self.ledger.table(table.name).version != table.version:
            return Outcome(notes=(f"{table.name} is not checked: it has not been loaded from its present file.",))
        with self._writing(request) as writer:
            expected = Candidate(STAGE, in_place=True, has_bad_values=self.stage(writer, EVERYTHING, in_place=False))
            built = self.subject(writer, EVERYTHING, expected)
            if self._quarantining():
                writer.scratch("rejects", SQL.no_rejects(table))
                for quarantining in self._quarantining():
                    if built.days and quarantining.is_bad(built) != "false":
                        writer.set_aside(quarantining, built, built.days, expected)
            subject = replace(
                built,
                rows=table.live_rows,
                whole=table.live_rows,
                has_bad_values=False,
                expected=STAGE,
                counterparts=lambda text: (SQL.with_rejects(table), built.counterparts(text)[1]),
            )
            checks = [check for check in checks_of(table, self.catalog) if not check.loads_only]
            subject, findings = audit(checks, subject)
            judge = replace(self._judge(subject), excuse=self._excuse_in_audit, is_audit=True)
            verdict = Verdict(tuple(judge(findings)))
            with bookkeeping(writer.session):
                writer.session.execute("DELETE FROM dq.results WHERE table_name = %s AND mode = 'audit'", [table.name])
                for check in checks:
                    check.keep(subject, request.batch_id)
                write_results(
                    writer.session, table.name, "audit", request.batch_id, checks, subject.days, verdict.results
                )
        names = tuple(check.name for check in checks)
        return Outcome(checks=names, results=verdict.results, failures=tuple(verdict.held.values()))

    @contextmanager
    def _writing(self, request: Request) -> Iterator[Writer]:
        name = self.table.name
        with self.turn.warehouse.session() as session:
            own = {
                setting: value for setting, value in request.settings.items() if not setting.startswith("clickhouse.")
            }
            session.configure(session.dialect.load_settings | self.catalog.engine_settings(self.table) | own)
            # The turn keeps other runs out. This lock also outwaits the last commit of a run that was killed.
            lock_until_commit(session, name)
            self.ledger.forget(name)
            try:
                yield Writer(session, self.table, request.batch_id)
            finally:
                self.ledger.forget(name)

    def _checks(self, *phases: Phase) -> list[Check]:
        return [
            check for check in checks_of(self.table, self.catalog) if check.phase in phases and self.can_judge(check)
        ]

    def _quarantining(self) -> list[RowCheck]:
        return [c for c in self._checks(Phase.STAGED) if isinstance(c, RowCheck) and c.on_failure == "quarantine"]

    def _with_orphans(self, writer: Writer, scope: Scope) -> Scope:
        """A key that left a parent makes due the days of the published rows that still refer to it."""
        table = self.table
        if scope.everything or not self.ledger.rows(table.name):
            return scope
        parents = []
        for reference in table.references:
            parent, change = (
                self.catalog.get(reference.table, WarehouseTable),
                unseen(self.ledger, reference.table, table.name),
            )
            by_key = set(self.catalog.referred(reference)) <= {*parent.key, parent.surrogate_key}
            if change.bulk or change.removed or (change.updated and not by_key):
                parents.append(parent_of(reference, self.catalog))
        if not parents:
            return scope
        orphans = NoOrphans(parents=tuple(parents)).bad_rows(self.subject(writer, scope, Candidate(table.live_rows)))
        found = writer.session.rows(f"SELECT DISTINCT _day FROM ({orphans}) AS orphans")
        return scope.with_days((day for (day,) in found), bool(table.day))

    def _stage_and_check(self, writer: Writer, scope: Scope) -> tuple[Scope, Candidate, Subject, list[Finding]]:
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
                subject, findings = audit(self._checks(Phase.STAGED), self.subject(writer, scope, candidate))
                wider = scope if scope.everything else self.widen(scope, candidate, subject, findings)
                if wider == scope:
                    return scope, candidate, subject, findings
                writer.session.undo()
            scope = wider

    def _judge(self, subject: Subject) -> Judge:
        accepted = self.ledger.read(
            "SELECT check_name, day, digest FROM dq.acceptances WHERE table_name = %s", self.table.name
        )

        def query(finding: Finding) -> str | None:
            bad_rows = finding.check.bad_rows(replace(self.by_hand(subject), days=frozenset({finding.day})))
            return bad_rows and SQL.by_hand(bad_rows, literal(finding.day))

        personal = self.catalog.personal(self.table)
        return Judge(self.table, personal, set(accepted), subject.census, partial(self.excuse, subject), query)

    def _excuse_in_audit(self, finding: Finding) -> str | None:
        if not finding.check.reads and finding.check.category != "between layers":
            return None
        behind = self.turn.is_behind(self.table.name) or finding.day in self.unsettled_days()
        if behind or self.ledger.days(self.table.name).get(finding.day, Day()).revisit:
            return "the next sync"
        return self.turn.awaited(self.table, finding) if finding.check.reads else None

    def _publish(
        self, writer: Writer, scope: Scope, candidate: Candidate, subject: Subject, verdict: Verdict, judge: Judge
    ) -> tuple[Verdict, Change]:
        """Writes the good days. A check of the written table that fails more days has them taken back."""
        while True:
            withheld = verdict.withheld | scope.onlookers
            with writer.session.savepoint():
                if self._quarantining():
                    writer.scratch("rejects", SQL.no_rejects(self.table))
                for check in self._quarantining():
                    days = {
                        r.finding.day for r in verdict.results if r.finding.check == check and r.status == "quarantined"
                    }
                    if days - withheld:
                        writer.set_aside(check, subject, days - withheld, candidate)
                change = writer.publish(candidate, except_days=withheld)
                written = replace(subject, days=subject.days - withheld, proved_unique=writer.enforced())
                findings = run(self._checks(Phase.WRITTEN), written) if written.days else []
                results = judge(finding for finding in findings if finding.day not in withheld)
                if verdict.plus(results).withheld <= withheld:
                    return verdict.plus(results), change
                writer.session.undo()
            failing = verdict.plus(results).withheld
            verdict = verdict.plus(result for result in results if result.finding.day in failing)

    def _commit(
        self,
        writer: Writer,
        request: Request,
        scope: Scope,
        candidate: Candidate,
        subject: Subject,
        verdict: Verdict,
        change: Change,
    ) -> Outcome:
        table, session, before = self.table, writer.session, self.ledger.table(self.table.name)
        known = self.ledger.days(table.name)
        days = self._day_records(writer, scope, candidate, subject, verdict, change)
        published = {day for day in subject.days if day not in verdict.withheld | scope.onlookers}
        rows = sum(record.rows for record in {**known, **days}.values())
        if candidate.in_place:
            change = Change(rows, days={day: record.rows for day, record in days.items() if record.rows}, bulk=True)
        if before.version != table.version or change.rows > max(_BULK_ROWS, _BULK_SHARE * rows):
            change = replace(change, bulk=True)
        readers = (self.catalog[name] for name in self.catalog.readers[table.name])
        if change.bulk:
            writer.drop_log()
        elif change and any(isinstance(reader, SelectTable) and table.name in reader.inputs for reader in readers):
            writer.log(before.seq + 1, self.read_upto())
        unanalyzed = 0 if candidate.in_place else before.unanalyzed_rows + change.rows
        stale = unanalyzed > _STALE_STATISTICS * rows
        writer.finish(analyze=stale)

        whole = [day for day in published if scope.covers(day)]
        checks = self._checks(Phase.STAGED, Phase.WRITTEN)
        with bookkeeping(session):
            # A backfill of an extract leaves its other held days as they are, so the next sync must try them.
            due = bool(self.ledger.open_days(table.name).keys() - set(days))
            self.record(session, days, change, due=due, unanalyzed_rows=0 if stale else unanalyzed)
            session.execute(SQL.forget_results(table.name, whole, list(verdict.blocked)))
            write_results(
                session,
                table.name,
                "load",
                request.batch_id,
                self._checks(Phase.STAGED),
                subject.days - published - set(verdict.blocked) - scope.onlookers,
                [r for r in verdict.results if r.finding.day not in published],
            )
            write_results(
                session,
                table.name,
                "load",
                request.batch_id,
                checks,
                published,
                [r for r in verdict.results if r.finding.day in published],
            )
            for check in checks:
                check.keep(subject, request.batch_id)
            if self._quarantining():
                session.execute(SQL.keep_rejects(table, literal(request.batch_id)))
        if stale:
            session.vacuum([table.relation])

        chosen = self.chosen(request)
        withheld = verdict.held if not chosen else {**verdict.waiting, **verdict.held}
        return Outcome(
            change,
            {
                day: days[day].rows
                for day in {*whole, *change.days, *(days.keys() - known)}
                if day in days and day not in verdict.withheld
            },
            tuple(check.name for check in checks),
            verdict.results,
            tuple(why for day, why in sorted(withheld.items()) if not chosen or day in chosen),
            tuple(verdict.blocked.values()),
        )

    def _day_records(
        self, writer: Writer, scope: Scope, candidate: Candidate, subject: Subject, verdict: Verdict, change: Change
    ) -> dict[date, Day]:
        known, withheld = self.ledger.days(self.table.name), verdict.withheld | scope.onlookers
        held, waiting = verdict.held, verdict.waiting
        lingering = writer.lingering_days(withheld) if withheld and not candidate.in_place else {}
        rejects = {}
        if self._quarantining():
            rejects = dict(writer.session.rows("SELECT _day, count(*) FROM rejects GROUP BY _day"))
        records = {}
        for day in {*subject.days, *change.days, *withheld}:
            record = known.get(day, Day())
            record = replace(record, rows=record.rows + change.days.get(day, 0))
            if day in scope.onlookers or day not in {*subject.days, *withheld}:
                if day in known:
                    records[day] = record
                continue
            if scope.covers(day) and day not in withheld:
                staged = subject.census[day].rows if day in subject.census else 0
                record = replace(record, rows=staged - rejects.get(day, 0) + lingering.get(day, 0))
            state: State = "held" if day in held else "waiting" if day in waiting else "loaded"
            reason = held.get(day) or waiting.get(day, "")
            records[day] = self.day_record(
                day, subject, replace(record, state=state, reason=reason, revisit=day in lingering)
            )
        return records
