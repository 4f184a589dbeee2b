"""What a check is shown."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from resources.postgres.session import Session
from resources.sql import day_of


class Fingerprint(NamedTuple):
    """How many rows, and the sum of their hashes: equal for equal rows in any order."""

    rows: int = 0
    hash: int = 0


def total(fingerprints: Mapping[date, Fingerprint]) -> Fingerprint:
    return Fingerprint(sum(f.rows for f in fingerprints.values()), sum(f.hash for f in fingerprints.values()))


@dataclass(frozen=True)
class Parent:
    table: str
    columns: tuple[str, ...]
    to: tuple[str, ...]
    # Returns each value of `to` once.
    query: str


@dataclass(frozen=True)
class SourceFigures:
    """What the source held, in the snapshot that the rows were extracted from."""

    total: Fingerprint
    # Asks the source. A census of the whole table that adds up to the total saves that.
    by_day: Callable[[], Mapping[date, Fingerprint]]

    def days(self, census: Mapping[date, Fingerprint]) -> Mapping[date, Fingerprint]:
        return census if total(census) == self.total else self.by_day()


@dataclass(frozen=True)
class SourceSystem:
    # Runs a SELECT on the source of that name, into a scratch table of that name and those column types.
    copy: Callable[[str, str, str, Mapping[str, str]], None]
    # It has rows that the tables upstream have yet to carry here.
    is_ahead: bool


@dataclass(frozen=True, kw_only=True)
class Subject:
    session: Session
    name: str
    # The rows under check: staged ones in a load, published ones in an audit.
    rows: str
    # Those and the other live rows: the table as it would be.
    whole: str
    # The table itself, deleted rows and old versions included, and what holds for its live rows.
    table: str
    live: str
    types: Mapping[str, str]
    key: tuple[str, ...]
    day: str | None
    today: date
    # Turns a SELECT over warehouse tables into one over their live rows.
    resolve: Callable[[str], str]
    # Given a SELECT with some of the table's columns: our rows and its rows, over the same part of the table.
    counterparts: Callable[[str], tuple[str, str]]
    # The days under check, known once the rows have been counted.
    days: frozenset[date] = frozenset()
    census: Mapping[date, Fingerprint] = field(default_factory=dict)
    hash_column: str | None = None
    published_rows: int = 0
    # Published keys that the load would delete.
    vanished: int = 0
    # Column sets that a unique index has already proved.
    proved_unique: frozenset[tuple[str, ...]] = frozenset()
    # The references for which staging itself has found every row's parent.
    found_parents: frozenset[Parent] = frozenset()
    # The rows carry _bad_column and _raw_value, filled where a value did not cast.
    has_bad_values: bool = False
    source: SourceFigures | None = None
    system: SourceSystem | None = None
    # In an audit: what a build from scratch gives.
    expected: str | None = None

    def day_of(self, alias: str) -> str:
        return day_of(self.day, alias)
