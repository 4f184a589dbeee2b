"""The load of a feed's raw table: each new file's lines, once."""

import struct
import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial

from asset_checks.check import Finding
from asset_checks.messages import FILES_ARE_FINISHED, FILES_ARE_READABLE, LINES_MATCH_FILES
from asset_checks.subject import Fingerprint
from dwh_assets.catalog.clickhouse.messages import MessageTable, RawTable
from dwh_assets.loading.changes import Change
from dwh_assets.loading.clickhouse import arrivals, clock, lines
from dwh_assets.loading.clickhouse.arrivals import FileRecord, arrived, day_of, stamp
from dwh_assets.loading.clickhouse.base import EXPIRED, ClickHouseLoad, as_figures
from dwh_assets.loading.ledger import Day
from dwh_assets.loading.load import Outcome, Request
from resources.clickhouse import ClickHouseSession
from resources.clickhouse_sql import listed, literal
from resources.errors import DwhError
from resources.landing import LandedFile, landed_files, settled
from resources.postgres import Session
from resources.sql import Statements

SQL = Statements(__file__)
# How long a file that stops in the middle of a message is left to its writer.
PATIENCE_SECONDS = 60
_INSERT_BYTES = 48 << 20
_INSERTS_AT_ONCE = 2
_PIECE = "name String, first_line UInt64, piece String"
_OPEN = "state IN ('refused', 'unfinished')"

# A file, and how many of its bytes an earlier one has brought.
Parcel = tuple[LandedFile, int]


class Intake(ClickHouseLoad[RawTable]):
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
        for record in arrivals.files(self.ledger, self.table.name, f"file_name = ANY(%s::text[]) OR {_OPEN}", names):
            identity = record.name, record.size, record.mtime
            if not record.is_open:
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
        records, parcels, digests = [], [], set()
        for file in files:
            record = FileRecord(file.name, file.size, file.mtime, moment, "refused")
            namesakes = arrivals.files(self.ledger, self.table.name, "file_name = %s", file.name)
            try:
                reading = lines.read(file, {earlier.whole for earlier in namesakes})
            except lines.Unreadable as error:
                records.append(replace(record, reason=f"{file.name} {error}, and none of it is taken"))
                continue
            known = replace(record, digest=reading.digest, whole=reading.whole)
            if reading.digest in digests or arrivals.files(self.ledger, self.table.name, "digest = %s", reading.digest):
                records.append(replace(known, state="repeated"))
            elif reading.is_cut_short and _is_fresh(file.mtime):
                why = (
                    f"{file.name} stops in the middle of a message, and is left to its writer for {PATIENCE_SECONDS} s"
                )
                records.append(replace(record, state="unfinished", reason=why))
            else:
                digests.add(reading.digest)
                records.append(replace(known, state="taken", lines=reading.lines))
                parcels.append((file, reading.skip))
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

        def send(rows: list[bytes]) -> None:
            with self.session(request) as own, own.inserting(into, select, _PIECE, "RowBinary") as spool:
                spool.writelines(rows)

        cause = None
        try:
            with ThreadPoolExecutor(_INSERTS_AT_ONCE) as pool:
                running: deque[Future[None]] = deque()
                for rows in _batches(parcels):
                    if len(running) == _INSERTS_AT_ONCE:
                        running.popleft().result()
                    if session.is_cancelled:
                        break
                    running.append(pool.submit(send, rows))
                for sent in running:
                    sent.result()
        except lines.Unreadable as error:
            cause = f"a file {error}"
        session.await_replicas(store.rep)
        stored = session.value(f"SELECT count() FROM {store.dist} WHERE {arrived([moment])}")
        is_unchanged = all(file.is_unchanged for file, _ in parcels)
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


def _batches(parcels: Sequence[Parcel]) -> Iterator[list[bytes]]:
    """RowBinary rows of many lines each. The engine splits them, so no line passes through Python by itself."""
    rows: list[bytes] = []
    size = 0
    for file, skip in parcels:
        name = file.name.encode()
        for number, piece in lines.numbered(file, skip):
            rows += [_length(name) + name + struct.pack("<Q", number) + _length(piece), piece]
            size += len(piece)
            if size >= _INSERT_BYTES:
                yield rows
                rows, size = [], 0
    if rows:
        yield rows


def _length(text: bytes) -> bytes:
    from clickhouse_connect.driver.common import write_leb128

    write_leb128(len(text), encoded := bytearray())
    return bytes(encoded)
