"""The load of a source table: whole days, streamed from one snapshot."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date, timedelta

from asset_checks.check import Finding
from asset_checks.references import NoOrphans
from asset_checks.subject import Fingerprint, SourceFigures, Subject
from asset_checks.volume import SteadyVolume, Trend
from dwh_assets.catalog.checks import checks_of, parent_of
from dwh_assets.catalog.table import SOURCE_DAY, SOURCE_HASH, SourceTable
from dwh_assets.loading.inputs.database.source_sql import SourceSql
from dwh_assets.loading.load import Request
from dwh_assets.loading.outputs.warehouse.writer import STAGE, Candidate, Writer
from dwh_assets.loading.scope import EVERYTHING, Scope
from dwh_assets.loading.selector import Selector
from dwh_assets.loading.state.ledger import Day
from dwh_assets.loading.state.results import where
from dwh_assets.loading.warehouse_load import WarehouseLoad
from resources.postgres.session import Session
from resources.sql import listed

_DAYS_JUDGED_AGAIN = 31


class Extract(WarehouseLoad[SourceTable]):
    _true_orphans: set[date] | None = None

    def prepare(self) -> None:
        self.turn.survey.total(self.table)

    def is_due(self) -> bool:
        self.prepare()
        return super().is_due() or bool(self.turn.survey.differing(self.table))

    def is_due_unasked(self) -> bool:
        return super().is_due()

    def unsettled_days(self) -> set[date]:
        return super().unsettled_days() | self.turn.survey.differing(self.table)

    def plan(self, writer: Writer, request: Request) -> Scope:
        table, version = self.table, self.ledger.table(self.table.name).version
        if version != table.version and (version or not request.days):
            return EVERYTHING
        days = self.days_of_other_changes() | self.chosen(request)
        if not request.days:
            days |= self.unsettled_days() | self.ledger.unfinished_days(table.name) | self._days_off_trend()
        return Scope().with_days(days, bool(table.day))

    def _days_off_trend(self) -> set[date]:
        """A day that was loaded while it was today, or the source's last, is judged once later days are there."""
        if not self.table.header.steady:
            return set()
        trend = Trend.of(self.turn.survey.days(self.table), self.turn.settings.today())
        settled = self.days_with_result(SteadyVolume.name, "accepted", "warned")
        return {day for day in sorted(trend.counts)[-_DAYS_JUDGED_AGAIN:] if trend.broken_on(day) is not None} - settled

    def stage(self, writer: Writer, scope: Scope, in_place: bool) -> bool:
        if in_place:
            self._copy(self.table, scope, writer.session, self.table.relation, writer.stamps, writer.is_unlogged)
        else:
            self._copy_to_scratch(self.table, scope, writer.session, STAGE)
        return False

    def subject(self, writer: Writer, scope: Scope, candidate: Candidate) -> Subject:
        survey, table = self.turn.survey, self.table
        figures = SourceFigures(survey.total(table), lambda: survey.days(table))
        return replace(super().subject(writer, scope, candidate), hash_column=SOURCE_HASH, source=figures)

    def staged_subject(self, writer: Writer, scope: Scope, candidate: Candidate) -> Subject:
        """A row has a day only if it has a parent, and that day is published only after the parent's."""
        subject, parent = self.subject(writer, scope, candidate), self.table.header.dated_through
        if not parent or any(
            check.on_failure == "quarantine" for check in checks_of(self.catalog[parent], self.catalog)
        ):
            return subject
        undated = writer.session.rows(f"SELECT 1 FROM {candidate.rows} WHERE {SOURCE_DAY} IS NULL LIMIT 1")
        found = parent_of(self.table.dating_reference, self.catalog)
        return subject if undated else replace(subject, found_parents=frozenset({found}))

    def empty_days(self, request: Request, subject: Subject) -> set[date]:
        """A sync has seen every day up to the source's last, those without rows too."""
        if request.days or not self.table.day:
            return set()
        parent = self.table.header.dated_through
        start, seen = self.turn.settings.first_day(), {*subject.days, *(self.ledger.days(parent) if parent else ())}
        last = min(max(seen, default=start), subject.today + timedelta(self.catalog.project.days_ahead))
        return {*seen, *(start + timedelta(n) for n in range((last - start).days + 1))}

    def widen(self, scope: Scope, candidate: Candidate, subject: Subject, findings: Sequence[Finding]) -> Scope:
        """Only a key that is absent from the whole source table is deleted, and only a repeated one is a duplicate."""
        elsewhere = candidate.stray_days | (self.unsettled_days() if candidate.vanished else set())
        onlookers = elsewhere - scope.days
        return replace(scope, days=scope.days | onlookers, onlookers=scope.onlookers | onlookers)

    def day_record(self, day: date, subject: Subject, record: Day) -> Day:
        assert subject.source
        source = subject.source.days(subject.census).get(day, Fingerprint())
        return replace(record, source=source, basis=self.turn.survey.basis(self.table, day))

    def blocked(self, days: Collection[date]) -> dict[date, str]:
        if not (parent := self.table.header.dated_through):
            return {}
        unsettled = self.turn.load_of(parent).unsettled_days()
        return {day: f"{where(self.table, day)} waits for {parent}." for day in days if day in unsettled}

    def excuse(self, subject: Subject, finding: Finding) -> str | None:
        """A parent that is in the source and not yet published makes its children wait. They are no orphans."""
        check = finding.check
        if not isinstance(check, NoOrphans):
            return self.turn.awaited(self.table, finding) if check.reads else None
        late = {name: days for name in check.reads if (days := self.turn.load_of(name).unsettled_days())}
        if late and self._true_orphans is None:
            stand_ins = {}
            for n, (name, days) in enumerate(late.items()):
                if isinstance(parent := self.catalog[name], SourceTable):
                    self._copy_to_scratch(parent, Scope(days=frozenset(days)), subject.session, f"unpublished_{n}")
                    both = (
                        f"SELECT {listed(parent.staged)} FROM {rows}" for rows in (parent.relation, f"unpublished_{n}")
                    )
                    stand_ins[name] = f"({' UNION ALL '.join(both)})"
            resolve = Selector(self.catalog, self.table, stand_ins=stand_ins).resolve
            self._true_orphans = {orphans.day for orphans in check.find(replace(subject, resolve=resolve))}
        if not late or finding.day in (self._true_orphans or ()):
            return None
        return " and ".join([name for name in late if any(name in problem for problem in finding.figures)] or late)

    def by_hand(self, subject: Subject) -> Subject:
        """Its query runs on the source, where the rows are."""
        tables = (self.catalog[name] for name in (self.table.name, *self.table.reads))
        extracts = {
            table.name: f"({SourceSql(table, self.catalog).extract('true')})"
            for table in tables
            if isinstance(table, SourceTable)
        }
        resolve = Selector(self.catalog, self.table, stand_ins=extracts).resolve
        return replace(subject, rows=extracts[self.table.name], expected=extracts[self.table.name], resolve=resolve)

    def _copy_to_scratch(self, table: SourceTable, scope: Scope, session: Session, name: str) -> None:
        session.scratch(name, f"SELECT {listed(table.staged)} FROM {table.relation} WHERE false", table.spread_by)
        if scope:
            self._copy(table, scope, session, name, {})
            session.analyze(name)

    def _copy(
        self,
        table: SourceTable,
        scope: Scope,
        session: Session,
        into: str,
        stamps: dict[str, str],
        freeze: bool = False,
    ) -> None:
        snapshot, sql = self.turn.survey.snapshot(table.header.source), SourceSql(table, self.catalog)
        window = "true"
        if not scope.everything:
            with snapshot.session() as source:
                window = sql.on_days(scope.days, source)
        select = sql.extract(window, stamps=stamps)
        if not scope.everything:
            select = session.dialect.for_lookups(select, table.key)
        snapshot.copy(select, session, into, [*table.staged, *stamps], freeze)
