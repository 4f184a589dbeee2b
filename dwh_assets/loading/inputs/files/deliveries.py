"""The files in a feed's folder, and the record of what has become of each."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from dwh_assets.catalog.feeds import FeedTable
from dwh_assets.loading.state.feed_files import FileRecord
from resources.files.landing import LandedFile, landed_files, settled

_EXTENSION = re.compile(r"\.(csv|tsv|ctl)(\.gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Delivery:
    """A data file, with the .ctl file that gives its number of records if there is one."""

    name: str
    data: LandedFile
    ctl: LandedFile | None

    @property
    def files(self) -> list[LandedFile]:
        return [self.data, self.ctl] if self.ctl else [self.data]

    @property
    def stamp(self) -> str:
        """A text that changes whenever either file is written."""
        return "; ".join(f"{file.name} {file.size} {file.mtime}" for file in self.files)

    @property
    def written_at(self) -> datetime:
        """The file's modification time, but never in the future: a wrong clock would outrank every later file."""
        return min(datetime.fromtimestamp(self.data.mtime, UTC), datetime.now(UTC))


def deliveries(folder: Path) -> dict[str, Delivery]:
    """Returns the folder's deliveries by name, oldest first. Of x.csv and x.csv.gz, only the newer counts."""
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
    """Returns the deliveries whose files are no longer being written."""
    found = list(found)
    ready = set(settled(file for delivery in found for file in delivery.files))
    return [delivery for delivery in found if ready.issuperset(delivery.files)]
