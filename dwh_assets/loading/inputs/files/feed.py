"""The rows of a CSV feed: new files go into its archive, and the days that they touch are rebuilt from that."""

from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import partial

from asset_checks.check import Finding
from asset_checks.files import ReplacementIsWhole
from asset_checks.subject import Staging, Subject
from asset_checks.values import RequiredValues
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.feeds import FeedTable
from dwh_assets.loading.backlog import Backlog
from dwh_assets.loading.inputs.files.archive import SQL as ARCHIVE_SQL
from dwh_assets.loading.inputs.files.archive import Archive, archive_of
from dwh_assets.loading.inputs.files.deliveries import Delivery, complete, deliveries, is_untried
from dwh_assets.loading.outputs.warehouse.input import LoadPlan, Measured
from dwh_assets.loading.outputs.warehouse.subject import ByHand
from dwh_assets.loading.outputs.warehouse.writer import Candidate, Writer
from dwh_assets.loading.pipeline import Entry
from dwh_assets.loading.request import Request
from dwh_assets.loading.scope import EVERYTHING, Scope
from dwh_assets.loading.state.feed_files import FileRecord, read_records, write_records
from dwh_assets.loading.state.ledger import Ledger
from dwh_assets.loading.state.results import acceptances
from resources.postgres.session import Session
from resources.settings import Settings
from resources.sql import NO_DAY


@dataclass
class Feed:
    table: FeedTable
    request: Request
    catalog: Catalog
    ledger: Ledger
    backlog: Backlog
    settings: Settings
    _found: dict[str, Delivery] = field(init=False)
    _on_record: dict[str, FileRecord] = field(init=False)
    _records: dict[str, FileRecord] = field(init=False)
    _notes: tuple[str, ...] = ()

    def has_news(self) -> bool:
        """Tells whether a file is new, or a held one has been released. It lists the folder and reads no file."""
        self._look()
        return self._records != self._on_record or bool(complete(self._untried()))

    def plan(self, writer: Writer) -> LoadPlan:
        """Takes in every new file, also in a backfill: a key may have moved between a chosen day and any other."""
        table, checks = self.table, {check.name: check for check in checks_of(self.table, self.catalog)}
        self._look()
        days = self._take_in(writer.session)
        # A held file has no days yet, so it is held against the rows without one.
        held = [
            Finding(checks[record.held_by], NO_DAY, 0, record.stamp, {"file": self._path(name)}, cause=record.cause)
            for name, record in sorted(self._records.items())
            if record.held_by
        ]
        due = self.ledger.days_to_redo(table.name) | self.backlog.days_for_rules(table) | self.request.days_of(table)
        scope = EVERYTHING if days is None else Scope().with_days(days | due, table.day)
        return LoadPlan(scope.with_days([NO_DAY] if held else [], table.day), findings=held)

    def stage(self, writer: Writer, scope: Scope) -> Staging:
        writer.stage(Archive(writer.session, self.table).rows(scope))
        return Staging()

    def measure(self, writer: Writer, candidate: Candidate, subject: Subject) -> Measured:
        """Adds the empty days that lie between two days with rows, so that they count as loaded."""
        known = self.ledger.days(self.table.name)
        filled = {*(day for day, record in known.items() if record.rows), *subject.census} - {NO_DAY}
        if not filled or subject.is_audit:
            return Measured(subject)
        first, last = max(min(filled), self.settings.first_day()), min(max(filled), self.settings.today())
        empty = {first + timedelta(n) for n in range((last - first).days)} - known.keys()
        return Measured(replace(subject, days=subject.days | empty))

    def explain(self, writer: Writer, subject: Subject, finding: Finding) -> Finding:
        """Adds to a finding its files and rows, what its day waits for, and a query that finds the rows again."""
        table, is_audit = self.table, subject.is_audit
        built = f"({ARCHIVE_SQL.newest(table, archive_of(table), 'true')})"
        places = [f"row {row['src_row']} of {row['src_file']}" for row in finding.sample if row.get("src_file")]
        hint = f"See {', '.join(places[:3])}." if places else ""
        if places and isinstance(finding.check, RequiredValues) and finding.day == NO_DAY:
            hint += " A row of totals, units or notes is no record: remove it."
        awaits = (self.backlog.awaited_in_audit if is_audit else self.backlog.awaited)(table, finding)
        query = ByHand(self.catalog, table, built, {}).query(finding, subject.rows if is_audit else built)
        return replace(finding, awaits=awaits, hint=hint, query=query)

    def complete(self, entry: Entry, subject: Subject) -> Entry:
        changed = {name: record for name, record in self._records.items() if record != self._on_record.get(name)}
        return replace(
            entry,
            notes=self._notes,
            extra_writes=[*entry.extra_writes, partial(write_records, self.table.name, changed)],
        )

    def _path(self, name: str) -> str:
        return f"{self.table.header.feed}/{self._found[name].data.name}"

    def _look(self) -> None:
        self._found = deliveries(self.settings.landing_dir / self.table.header.feed)
        self._on_record = read_records(self.ledger, self.table.name)
        self._records = dict(self._on_record)
        self._release()

    def _release(self) -> None:
        """Ends the hold on each file that has left the folder, or that a newer loaded snapshot has superseded."""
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
        is_waived = self.table.header.on_failure.get(name) == "warn"
        return is_waived or (NO_DAY, name, stamp) in acceptances(self.ledger, self.table.name)

    def _take_in(self, session: Session) -> set[date] | None:
        """Reads the new files into the archive. Returns the days to rebuild, or None for the whole table."""
        table, archive, found = self.table, Archive(session, self.table), complete(self._untried())
        is_redefined, is_new = not self.ledger.is_current(table), not archive.exists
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
        # A file that was passed over as a duplicate is wanted after all if its twin has just been replaced.
        intake.take(complete(self._untried()))
        self._release()
        self._notes = tuple(f"{table.name}: {note}" for note in intake.notes)
        archive.index()
        if is_redefined or is_new:
            return None
        return intake.days | (archive.days_with_keys_of(intake.taken) if intake.taken else set())
