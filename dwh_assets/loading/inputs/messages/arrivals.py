"""The ledger's record of a message feed: its files, and the arrivals in which they were taken."""

from collections.abc import Collection, Iterable
from dataclasses import astuple, dataclass, field
from datetime import UTC, date, datetime
from typing import Literal

from dwh_assets.loading.inputs.messages.lines import Prefix
from dwh_assets.loading.state.ledger import Ledger
from resources.clickhouse.sql import among
from resources.postgres.session import Session

FileState = Literal["taken", "repeated", "refused", "unfinished"]
# None of such a file is taken, and it may yet be.
OPEN_STATES = ("refused", "unfinished")


@dataclass(frozen=True)
class FileRecord:
    name: str
    size: int
    mtime: float
    arrived_at: datetime
    state: FileState
    reason: str = ""
    lines: int = 0
    digest: str = ""
    whole: Prefix = field(default_factory=Prefix)


@dataclass(frozen=True)
class Arrival:
    """The lines that one load took. They share one _load_ts."""

    at: datetime
    lines: int
    # None if the table that was asked about has never published them, False if it has to again.
    is_parsed: bool | None

    @property
    def day(self) -> date:
        return day_of(self.at)


def day_of(moment: datetime) -> date:
    return moment.astimezone(UTC).date()


def stamp(moment: datetime) -> str:
    """As ClickHouse prints a _load_ts."""
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "milliseconds")


def arrived(moments: Iterable[datetime]) -> str:
    return among("_load_ts", map(stamp, moments))


def files(ledger: Ledger, table: str, where: str, *parameters: object) -> list[FileRecord]:
    rows = ledger.read(
        "SELECT file_name, size, mtime, arrived_at, state, reason, line_count, digest, whole_bytes, whole_digest"
        f" FROM meta.message_files WHERE table_name = %s AND ({where})",
        table,
        *parameters,
    )
    return [FileRecord(*row[:-2], Prefix(*row[-2:])) for row in rows]  # type: ignore[call-arg]


def write_files(books: Session, table: str, records: Iterable[FileRecord]) -> None:
    """`records` are the new ones, and all that are still open."""
    books.execute("DELETE FROM meta.message_files WHERE table_name = %s AND state IN %s", [table, OPEN_STATES])
    books.insert("meta.message_files", [(table, *fields, *whole) for *fields, whole in map(astuple, records)])


def arrivals(ledger: Ledger, raw: str, parser: str) -> list[Arrival]:
    """Those that are complete and have not expired, oldest first."""
    rows = ledger.read(
        "SELECT a.arrived_at, a.line_count, p.is_done FROM meta.message_arrivals AS a"
        " LEFT JOIN meta.message_parses AS p ON p.table_name = %s AND p.arrived_at = a.arrived_at"
        " WHERE a.table_name = %s AND NOT a.is_expired AND a.line_count IS NOT NULL ORDER BY 1",
        parser,
        raw,
    )
    return [Arrival(*row) for row in rows]


def rejected(ledger: Ledger, parser: str, days: Collection[date]) -> dict[date, int]:
    rows = ledger.read(
        "SELECT (arrived_at AT TIME ZONE 'UTC')::date AS day, sum(rejected) FROM meta.message_parses"
        " WHERE table_name = %s AND arrived_at >= %s::date - 1 GROUP BY 1",
        parser,
        min(days, default=date.max),
    )
    return {day: int(count) for day, count in rows if day in days}
