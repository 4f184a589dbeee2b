"""What has become of each file of a CSV feed."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from datetime import datetime
from typing import Literal

from dwh_assets.loading.state.ledger import Ledger
from resources.postgres.session import Session


@dataclass(frozen=True)
class FileRecord:
    """A row of meta.feed_files."""

    stamp: str = ""
    reading: str = ""
    state: Literal["", "loaded", "duplicate", "superseded"] = ""
    digests: list[str] = field(default_factory=list)
    records: int = 0
    delivered_at: datetime | None = None
    held_by: str = ""
    cause: str = ""


def read_records(ledger: Ledger, table: str) -> dict[str, FileRecord]:
    rows = ledger.read(
        "SELECT name, stamp, reading, state, digests, records, delivered_at, held_by, cause"
        " FROM meta.feed_files WHERE table_name = %s",
        table,
    )
    return {name: FileRecord(*record) for name, *record in rows}


def write_records(table: str, records: Mapping[str, FileRecord], session: Session) -> None:
    if records:
        session.execute("DELETE FROM meta.feed_files WHERE table_name = %s AND name = ANY(%s)", [table, list(records)])
        session.insert("meta.feed_files", [(table, name, *astuple(record)) for name, record in records.items()])
