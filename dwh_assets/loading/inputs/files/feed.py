"""The load of a CSV feed: new files go into its archive, and the days that they touch are rebuilt from that."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import TYPE_CHECKING

from asset_checks.check import Finding
from asset_checks.files import FileCheck, ReplacementIsWhole
from asset_checks.subject import Subject
from asset_checks.values import RequiredValues
from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.feeds import FeedTable
from dwh_assets.catalog.table import Table
from dwh_assets.loading.entry import Staged
from dwh_assets.loading.inputs.files.archive import SQL as ARCHIVE_SQL
from dwh_assets.loading.inputs.files.archive import Archive, archive_of
from dwh_assets.loading.inputs.files.deliveries import (
    Delivery,
    FileRecord,
    complete,
    deliveries,
    is_untried,
    read_records,
    write_records,
)
from dwh_assets.loading.load import Load, Outcome, Request
from dwh_assets.loading.outputs.warehouse.writer import STAGE, Writer
from dwh_assets.loading.scope import EVERYTHING, Scope
from dwh_assets.loading.state.change_log import Change
from dwh_assets.loading.state.ledger import Day
from dwh_assets.loading.state.results import Result
from dwh_assets.loading.verdict import Judge
from dwh_assets.loading.warehouse_load import WarehouseLoad
from resources.postgres.session import Session
from resources.sql import NO_DAY

if TYPE_CHECKING:
    from dwh_assets.loading.run.turn import Turn


class FeedLoad(WarehouseLoad[FeedTable]):
    """A held file has no days yet, so it is held against the rows without one."""

    def __init__(self, table: FeedTable, turn: "Turn") -> None:
        super().__init__(table, turn)
        self._folder = turn.settings.landing_dir / table.header.feed
        self._found: dict[str, Delivery] = {}
        self._on_record: dict[str, FileRecord] = {}
        self._records: dict[str, FileRecord] = {}
        self._notes: list[str] = []

    def is_due(self) -> bool:
        """Lists the folder, and reads no file."""
        if super().is_due():
            return True
        self._look()
        return self._records != self._on_record or bool(complete(self._untried()))

    def run(self, request: Request) -> Outcome:
        outcome = super().run(request)
        return replace(outcome, notes=(*outcome.notes, *self._notes))

    def plan(self, writer: Writer, request: Request) -> Scope:
        """A backfill too takes in all that is due: a key may have moved between one of its days and any other."""
        table = self.table
        self._look()
        days = self._take_in(writer.session)
        if days is None:
            return EVERYTHING
        days |= self.ledger.unfinished_days(table.name) | self.days_of_other_changes()
        return Scope().with_days(days | self.chosen(request), bool(table.day))

    def stage(self, writer: Writer, scope: Scope, in_place: bool) -> bool:
        rows = Archive(writer.session, self.table).rows(scope)
        writer.insert_in_place(rows) if in_place else writer.scratch(STAGE, rows)
        return False

    def empty_days(self, request: Request, subject: Subject) -> set[date]:
        """Those between two that have rows."""
        known = {day for day, record in self.ledger.days(self.table.name).items() if record.rows}
        if not (filled := {*known, *subject.census} - {NO_DAY}):
            return set()
        first, last = max(min(filled), self.turn.settings.first_day()), min(max(filled), subject.today)
        return {first + timedelta(n) for n in range((last - first).days)}

    def blocked(self, days: Collection[date]) -> dict[date, str]:
        return {}

    def excuse(self, subject: Subject, finding: Finding) -> str | None:
        return self.turn.awaited(self.table, finding) if finding.check.reads else None

    def by_hand(self, subject: Subject) -> Subject:
        built = f"({ARCHIVE_SQL.newest(self.table, archive_of(self.table), 'true')})"
        return replace(subject, rows=subject.rows if subject.expected else built, expected=built)

    def record(self, session: Session, days: Mapping[date, Day], change: Change, **fields: object) -> None:
        super().record(session, days, change, **fields)
        changed = {name: record for name, record in self._records.items() if record != self._on_record.get(name)}
        write_records(session, self.table.name, changed)

    def stage_and_check(self, writer: Writer, scope: Scope) -> tuple[Staged, list[Finding]]:
        checks = {check.name: check for check in checks_of(self.table, self.catalog)}
        held = [
            Finding(checks[record.held_by], NO_DAY, 0, record.stamp, {"file": self._path(name)}, cause=record.cause)
            for name, record in sorted(self._records.items())
            if record.held_by
        ]
        scope = scope.with_days([NO_DAY] if held else [], bool(self.table.day))
        staged, findings = super().stage_and_check(writer, scope)
        return staged, [*held, *findings]

    def judge(self, subject: Subject) -> Judge:
        return _FileJudge(**vars(super().judge(subject)))

    def _path(self, name: str) -> str:
        return f"{self.table.header.feed}/{self._found[name].data.name}"

    def _look(self) -> None:
        self._found = deliveries(self._folder)
        self._on_record = read_records(self.ledger, self.table.name)
        self._records = dict(self._on_record)
        self._release()

    def _release(self) -> None:
        """A held file holds nothing once it has left the folder, or a newer snapshot has been loaded."""
        loaded = {name: r.delivered_at for name, r in self._records.items() if r.state == "loaded" and r.delivered_at}
        for name, record in self._records.items():
            if record.held_by and name not in self._found:
                self._records[name] = replace(record, stamp="", reading="", held_by="", cause="")
            elif record.held_by and self.table.header.snapshot and name not in loaded:
                is_superseded = any(self._found[name].written_at < moment for moment in loaded.values())
                self._records[name] = replace(record, held_by="", cause="") if is_superseded else record

    def _untried(self) -> list[Delivery]:
        def is_untried_now(delivery: Delivery) -> bool:
            record = self._records.get(delivery.name, FileRecord())
            accepted = record.held_by == ReplacementIsWhole.name and self._may_shrink(record.stamp)
            return accepted or is_untried(delivery, record, self.table)

        return list(filter(is_untried_now, self._found.values()))

    def _may_shrink(self, stamp: str) -> bool:
        name = ReplacementIsWhole.name
        accepted = "SELECT 1 FROM dq.acceptances WHERE table_name = %s AND check_name = %s AND digest = %s"
        is_waived = self.table.header.on_failure.get(name) == "warn"
        return is_waived or bool(self.ledger.read(accepted, self.table.name, name, stamp))

    def _take_in(self, session: Session) -> set[date] | None:
        """The days that new files have touched, or None for all."""
        table, archive, found = self.table, Archive(session, self.table), complete(self._untried())
        is_redefined, is_new = self.ledger.table(table.name).version != table.version, not archive.exists
        if is_new and (found or session.rows(f"SELECT 1 FROM {table.relation} LIMIT 1")):
            kept = {name: FileRecord(state="loaded", records=rows) for name, rows in archive.create().items()}
            self._records = kept | self._records
        if not archive.exists or not (found or is_redefined or is_new):
            return None if is_redefined else set()

        # These import Arrow, which a feed without a new file can do without.
        from dwh_assets.loading.inputs.files.intake import Intake
        from dwh_assets.loading.inputs.files.reader import Reader

        reader = Reader(session, table, self.catalog.personal(table))
        if is_redefined:
            archive.add_new_columns()
            if table.day:
                archive.redate(reader.moment("a"))
        intake = Intake(archive, reader, self._records, self._may_shrink)
        intake.take(found)
        self._release()
        self._notes = [f"{table.name}: {note}" for note in intake.notes]
        archive.index()
        if is_redefined or is_new:
            return None
        return intake.days | (archive.days_with_keys_of(intake.taken) if intake.taken else set())


@dataclass(frozen=True)
class _FileJudge(Judge):
    """Says in which file the fault is."""

    def __call__(self, findings: Iterable[Finding]) -> list[Result]:
        return [replace(result, message=self._message(result)) for result in super().__call__(findings)]

    def _message(self, result: Result) -> str:
        finding = result.finding
        if isinstance(finding.check, FileCheck):
            return f"{self.table.name}: {finding.figures['file']} is held by {finding.check.name}: {finding.cause}."
        places = [f"row {row['src_row']} of {row['src_file']}" for row in finding.sample if row.get("src_file")]
        if not places:
            return result.message
        is_stray = isinstance(finding.check, RequiredValues) and finding.day == NO_DAY
        hint = " A row of totals, units or notes is no record: remove it." if is_stray else ""
        return f"{result.message} See {', '.join(places[:3])}.{hint}"


def load_for(table: Table, turn: "Turn") -> Load[Table]:
    assert isinstance(table, FeedTable)
    return FeedLoad(table, turn)
