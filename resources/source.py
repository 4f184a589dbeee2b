"""What the loader asks of a source database, whatever its engine. Every call only reads, and may be repeated."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from typing import IO, NamedTuple, Protocol

from resources.errors import DwhError

# The columns that an extracted row has after its own.
SOURCE_MOMENT, SOURCE_DAY, SOURCE_HASH = "src_created_at_ts", "src_date", "src_hash"


class UnreadableQuery(DwhError):
    """The source lacks a table, a column or a privilege that a SELECT needs."""


class Fingerprint(NamedTuple):
    """A count of rows and the sum of their hashes. Equal rows, in any order, have equal fingerprints."""

    rows: int = 0
    hash: int = 0


def total(fingerprints: Mapping[date, Fingerprint]) -> Fingerprint:
    return Fingerprint(sum(f.rows for f in fingerprints.values()), sum(f.hash for f in fingerprints.values()))


@dataclass(frozen=True)
class SourceQuery:
    """An extract's SELECT, in its source's dialect, and what gives each of its rows a day."""

    select: str
    # The declared type of each column.
    columns: Mapping[str, str]
    key: tuple[str, ...]
    # Either a date or timestamp column, or a parent with the pairs of an own and a parent's column that join them.
    day_column: str | None = None
    parent: "SourceQuery | None" = None
    parent_on: tuple[tuple[str, str], ...] = ()


class Snapshot(Protocol):
    """A source as it was at one moment. Several threads may read it at once."""

    def changed_types(self, query: SourceQuery) -> dict[str, str]:
        """The columns whose type is not the declared one, with the type that each has. Raises UnreadableQuery."""

    def columns(self, table: str) -> list[str]:
        """The names of a table's columns."""

    def total(self, query: SourceQuery) -> tuple[Fingerprint, str | None]:
        """The fingerprint of all rows and, if the query has a day column, its earliest day as text."""

    def fingerprints(self, query: SourceQuery, days: Collection[date] | None) -> dict[date, Fingerprint]:
        """The fingerprint of each of those days that has rows. None asks for every day."""

    def rows(
        self, query: SourceQuery, days: Collection[date] | None, constants: Sequence[tuple[str, str]] = ()
    ) -> AbstractContextManager[IO[bytes]]:
        """Streams those days' rows in COPY's binary format, and raises on leaving the block unless all were sent.

        A row has its columns as text, its moment, its day, its hash, and then each (value, type) of `constants`.
        """

    def sums(
        self, select: str, types: Mapping[str, str], day: str, days: Collection[date] | None
    ) -> AbstractContextManager[IO[bytes]]:
        """Streams, in the same way, those columns of a SELECT in those types, where its column `day` is in `days`."""


class Source(Protocol):
    # How messages call it. A DSN never appears in one.
    name: str

    def snapshot(self, tables: Sequence[str]) -> AbstractContextManager[Snapshot]:
        """Opens a snapshot in which those tables will be read."""

    def activity(self, tables: Sequence[str]) -> str:
        """A cheap token that moves soon after rows are written. Equal tokens suggest no change, and prove nothing."""

    def rows_sql(self, query: SourceQuery) -> str:
        """A SELECT of the rows that `Snapshot.rows` streams, for a person to run on the source."""

    def cancel(self) -> None:
        """Interrupts the reads that other threads are waiting for."""
