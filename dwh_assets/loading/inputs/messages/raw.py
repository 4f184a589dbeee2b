"""The load of a feed's raw table: each new file's lines, once."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from types import MappingProxyType

from asset_checks.check import Finding
from asset_checks.messages import FILES_ARE_FINISHED, FILES_ARE_READABLE, LINES_MATCH_FILES
from asset_checks.subject import Fingerprint
from dwh_assets.catalog.clickhouse.messages import MessageTable, RawTable
from dwh_assets.loading.inputs.messages import arrivals, lines
from dwh_assets.loading.inputs.messages.arrivals import OPEN_STATES, FileRecord, arrived, day_of, stamp
from dwh_assets.loading.inputs.messages.sending import INSERT_BYTES, Parcel, send
from dwh_assets.loading.load import Outcome, Request
from dwh_assets.loading.outputs.clickhouse.base import EXPIRED, ClickHouseLoad, as_figures
from dwh_assets.loading.state.change_log import Change
from dwh_assets.loading.state.ledger import Day
from resources import clock
from resources.clickhouse.session import ClickHouseSession
from resources.clickhouse.sql import listed, literal
from resources.errors import DwhError
from resources.files.landing import LandedFile, landed_files, settled
from resources.postgres.session import Session
from resources.sql import Statements

SQL = Statements(__file__)
# How long a file that stops in the middle of a message is left to its writer.
PATIENCE_SECONDS = 60
_AT_ONCE = 2


class Intake(ClickHouseLoad[RawTable]):
    # A row that is sent holds a megabyte of lines. Two at a time stay in the processor's cache while they are split.
    tuning = MappingProxyType({"max_block_size": "2"})

    def is_due(self) -> bool:
        if super().is_due() or self._abandoned():
            return True
        new, _, gone = self._survey()
        return bool(new or gone)

    def load(self, session: ClickHouseSession, request: Request) -> Outcome:
        name = self.table.name
        self._undo(session, self._abandoned())
        self.expire(session)
        new, standing, gone = self._survey(retry_on=request.days)
        moment = self._next_moment()
        while True:
            records, parcels = self._read(new, moment)
            total, today = sum(record.lines for record in records), day_of(moment)
            if not total or self._take(session, request, parcels, moment, total):
                break
            new = [file for file in new if file.is_unchanged]

        files, known = [*standing, *records], self.ledger.days(name)
        findings = [
            finding
            for check, state in ((FILES_ARE_READABLE, "refused"), (FILES_ARE_FINISHED, "unfinished"))
            for finding in check.report((day_of(f.arrived_at), f.reason, 0) for f in files if f.state == state)
        ]
        touched = {day_of(record.arrived_at) for record in (*files, *gone)} | (request.days & known.keys())
        days = {day: known.get(day, Day()) for day in touched}
        if total:
            rows = days[today].rows + total
            days[today] = replace(days[today], rows=rows, source=Fingerprint(rows))
        verdict = self.judge(findings)
        with self.recording() as books:
            arrivals.write_files(books, name, files)
            books.execute(SQL.complete(), [total, name, moment])
            outcome = self.conclude(books, request, days, Change(total, days={today: total} if total else {}), verdict)
        # A file that was refused before keeps its day held, and no longer stops the run that brings other files.
        return outcome if any(record.state == "refused" for record in records) else replace(outcome, failures=())

    def inspect(self, session: ClickHouseSession) -> tuple[Collection[date], list[Finding]]:
        kept = {
            day: record.rows for day, record in self.ledger.days(self.table.name).items() if record.basis != EXPIRED
        }
        found = self.census(session, self.table.rows, kept)
        return kept, LINES_MATCH_FILES.compare(as_figures("lines", kept), as_figures("lines", found))

    def lags_on(self, day: date) -> bool:
        return day in map(day_of, self._abandoned())

    def still_needed(self, days: set[date]) -> set[date]:
        name = self.table.name
        parsers = [reader for reader in self.catalog.readers[name] if isinstance(self.catalog[reader], MessageTable)]
        unparsed = {
            a.day for parser in parsers for a in arrivals.arrivals(self.ledger, name, parser) if not a.is_parsed
        }
        return unparsed | super().still_needed(days) if parsers else days

    def note_expiry(self, books: Session, days: Collection[date]) -> None:
        books.execute(SQL.expire(), [self.table.name, list(days)])

    def _survey(self, retry_on: Collection[date] = ()) -> tuple[list[LandedFile], list[FileRecord], list[FileRecord]]:
        """The files to read, the open records that stand, and those whose file has changed or gone."""
        landed = landed_files(self.turn.settings.landing_dir / self.table.header.feed, lines.SUFFIXES)
        present = {(file.name, file.size, file.mtime): file for file in landed}
        names = [file.name for file in landed]
        standing, gone = [], []
        where = "file_name = ANY(%s::text[]) OR state IN %s"
        for record in arrivals.files(self.ledger, self.table.name, where, names, OPEN_STATES):
            identity = record.name, record.size, record.mtime
            if record.state not in OPEN_STATES:
                present.pop(identity, None)
                continue
            is_overdue = record.state == "unfinished" and not _is_fresh(record.mtime)
            if identity in present and not is_overdue and day_of(record.arrived_at) not in retry_on:
                del present[identity]
                standing.append(record)
            else:
                gone.append(record)
        return settled(present.values()), standing, gone

    def _read(self, files: Sequence[LandedFile], moment: datetime) -> tuple[list[FileRecord], list[Parcel]]:
        name, before = self.table.name, defaultdict(set)
        for earlier in arrivals.files(self.ledger, name, "file_name = ANY(%s::text[])", [file.name for file in files]):
            before[earlier.name].add(earlier.whole)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            readings = {file: pool.submit(lines.read, file, before[file.name]) for file in files}
        found = [read.result().digest for read in readings.values() if not read.exception()]
        digests = {earlier.digest for earlier in arrivals.files(self.ledger, name, "digest = ANY(%s::text[])", found)}
        records, parcels = [], []
        for file, read in readings.items():
            record = FileRecord(file.name, file.size, file.mtime, moment, "refused")
            try:
                reading = read.result()
            except lines.Unreadable as error:
                records.append(replace(record, reason=f"{file.name} {error}, and none of it is taken"))
                continue
            known = replace(record, digest=reading.digest, whole=reading.whole)
            if reading.digest in digests:
                records.append(replace(known, state="repeated"))
            elif reading.is_cut_short and _is_fresh(file.mtime):
                why = f"stops in the middle of a message, and is left to its writer for {PATIENCE_SECONDS} s"
                records.append(replace(record, state="unfinished", reason=f"{file.name} {why}"))
            else:
                digests.add(reading.digest)
                records.append(replace(known, state="taken", lines=reading.lines))
                parcels.append(Parcel(file, reading))
        return records, parcels

    def _take(
        self, session: ClickHouseSession, request: Request, parcels: Sequence[Parcel], moment: datetime, total: int
    ) -> bool:
        """False if a writer came back to one of the files. Then no line of any is kept."""
        store = self.table.store
        with self.recording() as books:
            books.insert("meta.message_arrivals", [(self.table.name, moment, None, False)])
        into = f"{store.dist} ({listed(store.columns)})"
        select = partial(SQL.split, load_id=literal(request.batch_id), moment=literal(stamp(moment)))
        size = sum(parcel.reading.whole.size - parcel.reading.skip for parcel in parcels)
        cause = None
        try:
            with ExitStack() as opened:
                more = [opened.enter_context(self.session(request)) for _ in range(1, _AT_ONCE) if size > INSERT_BYTES]
                send([session, *more], parcels, into, select)
        except lines.Unreadable as error:
            cause = f"a file {error}"
        session.await_replicas(store.rep)
        stored = session.value(f"SELECT count() FROM {store.dist} WHERE {arrived([moment])}")
        is_unchanged = all(parcel.file.is_unchanged for parcel in parcels)
        if is_unchanged and stored == total:
            return True
        self._undo(session, [moment])
        if is_unchanged:
            cause = cause or f"{stored:,} lines were stored, and the files have {total:,}"
            raise DwhError(f"{LINES_MATCH_FILES.name} fails: {cause}. No file is taken; run dwh sync again.")
        return False

    def _abandoned(self) -> list[datetime]:
        """The arrivals of loads that were cut short."""
        return [moment for (moment,) in self.ledger.read(SQL.abandoned(), self.table.name)]

    def _undo(self, session: ClickHouseSession, moments: Sequence[datetime]) -> None:
        if moments:
            session.await_replicas(self.table.store.rep)
            session.delete(self.table.store.rep, arrived(moments))
            with self.recording() as books:
                books.execute(SQL.abandon(), [self.table.name])

    def _next_moment(self) -> datetime:
        """Later than every arrival before it, even if the clock was set back."""
        now, [(last,)] = clock.now(), self.ledger.read(SQL.last_arrival(), self.table.name)
        now = now.replace(microsecond=now.microsecond // 1000 * 1000)
        return max(now, last + timedelta(milliseconds=1)) if last else now


def _is_fresh(mtime: float) -> bool:
    return abs(time.time() - mtime) < PATIENCE_SECONDS
