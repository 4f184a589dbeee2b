"""The files in a feed's folder, and the record of what has become of each."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from dwh_assets.catalog.feeds import FeedTable
from dwh_assets.loading.state.ledger import Ledger
from resources.files.landing import LandedFile, landed_files, settled
from resources.postgres.session import Session

_EXTENSION = re.compile(r"\.(csv|tsv|ctl)(\.gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Delivery:
    name: str
    data: LandedFile
    ctl: LandedFile | None

    @property
    def files(self) -> list[LandedFile]:
        return [self.data, self.ctl] if self.ctl else [self.data]

    @property
    def stamp(self) -> str:
        return "; ".join(f"{file.name} {file.size} {file.mtime}" for file in self.files)

    @property
    def written_at(self) -> datetime:
        """Never in the future, or a sender's wrong clock would outrank every later file."""
        return min(datetime.fromtimestamp(self.data.mtime, UTC), datetime.now(UTC))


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


def deliveries(folder: Path) -> dict[str, Delivery]:
    """By name, oldest first. Of x.csv and x.csv.gz, the newer stands for both."""
    data: dict[str, LandedFile] = {}
    controls: dict[str, LandedFile] = {}
    for file in sorted(landed_files(folder, [".csv", ".tsv", ".ctl"]), key=lambda file: file.mtime):
        # Office programs keep a lock file beside an open document.
        if not file.path.name.startswith("~$") and (extension := _EXTENSION.search(file.name)):
            (controls if extension[1].lower() == "ctl" else data)[file.name[: extension.start()]] = file
    names = sorted(data, key=lambda name: (data[name].mtime, name))
    return {name: Delivery(name, data[name], controls.get(name)) for name in names}


def is_untried(delivery: Delivery, record: FileRecord, table: FeedTable) -> bool:
    return (record.stamp, record.reading) != (delivery.stamp, table.reading_version(delivery.data.name))


def complete(found: Iterable[Delivery]) -> list[Delivery]:
    found = list(found)
    ready = set(settled(file for delivery in found for file in delivery.files))
    return [delivery for delivery in found if ready.issuperset(delivery.files)]


def read_records(ledger: Ledger, table: str) -> dict[str, FileRecord]:
    rows = ledger.read(
        "SELECT name, stamp, reading, state, digests, records, delivered_at, held_by, cause"
        " FROM meta.feed_files WHERE table_name = %s",
        table,
    )
    return {name: FileRecord(*record) for name, *record in rows}


def write_records(session: Session, table: str, records: Mapping[str, FileRecord]) -> None:
    if records:
        session.execute("DELETE FROM meta.feed_files WHERE table_name = %s AND name = ANY(%s)", [table, list(records)])
        session.insert("meta.feed_files", [(table, name, *astuple(record)) for name, record in records.items()])
