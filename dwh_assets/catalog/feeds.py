"""Tables whose rows come from CSV files."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, Field, StringConstraints

from asset_checks.check import Check
from asset_checks.files import CountMatchesCtl, FilesAreReadable, ReplacementIsWhole
from dwh_assets.catalog.header import Column, Names, Strict, WarehouseHeader
from dwh_assets.catalog.table import Table, WarehouseTable
from resources.files.csv_columns import kind_of, plain_heading
from resources.postgres.dialect import Storage
from resources.source import SOURCE_DAY

_FILE_COLUMNS = {
    "src_created_at_ts": Column(type="timestamptz", doc="The moment that gives the row its day, or that of its file"),
    SOURCE_DAY: Column(type="date", doc="The row's day"),
    "src_file": Column(type="text", doc="The file that brought the row, without its extension"),
    "src_row": Column(type="bigint", doc="Its row in that file, as a spreadsheet counts"),
    "src_delivered_at": Column(type="timestamptz", doc="When that file was written"),
}


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is no encoding; write one such as cp1251, cp1252 or utf-16") from None
    return name


def _known_zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError(f"{name!r} is no time zone; write an IANA name such as Europe/Moscow")
    return name


class Reading(Strict):
    """What a file cannot be trusted to show about itself."""

    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8-sig"
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    # Of the times that name none. Unset, it is the warehouse's.
    timezone: Annotated[str, AfterValidator(_known_zone)] | None = None
    # Other names that a header may give a column, and the columns that it may lack.
    headings: dict[str, Names] = Field(default_factory=dict)
    optional: tuple[str, ...] = ()


class FeedHeader(WarehouseHeader, Reading):
    """Its column types say how to read the values. They are stored as text."""

    feed: Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]
    snapshot: bool = False
    # Other settings for the files whose names match a pattern.
    for_files: dict[str, Reading] = Field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class FeedTable(WarehouseTable):
    header: FeedHeader

    @property
    def is_landed(self) -> bool:
        return True

    @property
    def day(self) -> str | None:
        return SOURCE_DAY if self.header.partition else None

    @cached_property
    def types(self) -> dict[str, str]:
        """The declared ones."""
        return {name: column.type for name, column in self.header.columns.items()}

    @cached_property
    def staged(self) -> dict[str, Column]:
        declared = self.header.columns.items()
        return {name: column.model_copy(update={"type": "text"}) for name, column in declared} | self.own_columns

    @property
    def own_columns(self) -> dict[str, Column]:
        return _FILE_COLUMNS

    @property
    def storage(self) -> Storage:
        return self.header.storage or "append_row"

    def reading_of(self, file_name: str) -> Reading:
        """Of the patterns that match, a later one overrides an earlier."""
        matching = (own for pattern, own in self.header.for_files.items() if fnmatchcase(file_name, pattern))
        given = {
            name: getattr(one, name)
            for one in (self.header, *matching)
            for name in one.model_fields_set & Reading.model_fields.keys()
        }
        return Reading.model_construct(**given)

    def reading_version(self, file_name: str) -> str:
        """Changes with all that can change the rows that a file gives."""
        declared = f"{self.reading_of(file_name)!r}{sorted(self.types.items())}{self.key}"
        return hashlib.sha256(declared.encode()).hexdigest()[:12]

    def own_checks(self) -> tuple[Check, ...]:
        return FilesAreReadable(), CountMatchesCtl(), ReplacementIsWhole()

    def own_mistakes(self, tables: Mapping[str, Table]) -> Iterator[str]:
        header = self.header
        if self.query:
            yield "a feed's rows come from its files, so it has no SELECT"
        if header.snapshot == bool(header.partition):
            yield "give either `partition: COLUMN` (the files add up) or `snapshot: true` (the newest file wins)"
        if header.partition and kind_of(self.types[header.partition]) != "moment":
            yield f"partition names {header.partition}, which is neither a date nor a timestamp"
        for reading in (header, *header.for_files.values()):
            for name in sorted({*reading.headings, *reading.optional} - self.types.keys()):
                yield f"headings or optional names {name}, which is not a column"
            for name in sorted({*self.key, header.partition or ""} & set(reading.optional)):
                yield f"{name} cannot be optional: it is in the key, or gives the day"
            owners: dict[str, str] = {}
            for name in self.types:
                for heading in (name, *reading.headings.get(name, ())):
                    if (other := owners.setdefault(plain_heading(heading), name)) != name:
                        yield f"a header could not tell {name} from {other}: case, spaces and punctuation are ignored"
