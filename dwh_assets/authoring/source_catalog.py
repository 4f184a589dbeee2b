"""What a PostgreSQL source's catalog says of its tables."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from dwh_assets.loading.inputs.database.source_schema import result_types
from resources.postgres.session import Session
from resources.sql import Statements, listed, quote

SQL = Statements(__file__)

_SHORT = {
    "timestamp with time zone": "timestamptz",
    "timestamp without time zone": "timestamp",
    "time with time zone": "timetz",
    "time without time zone": "time",
}
# Every warehouse has these types and reads them back from their text without loss. Any other is kept as text.
_PORTABLE = re.compile(
    r"(text|smallint|integer|bigint|numeric(\(\d+,\d{1,3}\))?|real|double precision|money|boolean|date|interval"
    r"|time(stamp)?(tz)?|uuid|jsonb?|bytea|inet|cidr|macaddr|point|(int4|int8|num|ts|tstz|date)range)(\[\])?"
)


@dataclass(frozen=True)
class Relation:
    oid: int
    schema: str
    name: str
    is_view: bool
    comment: str | None

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def sql(self) -> str:
        return f"{quote(self.schema)}.{quote(self.name)}"

    def matches(self, pattern: str) -> bool:
        names = (self.name.lower(), str(self).lower())
        return any(name == pattern.lower() or fnmatchcase(name, pattern.lower()) for name in names)


@dataclass(frozen=True)
class SourceColumn:
    type: str
    not_null: bool
    comment: str | None
    # The warehouse may lack the column's type, so the extract casts it to text.
    needs_cast: bool


@dataclass(frozen=True)
class ForeignKey:
    parent: int
    columns: tuple[str, ...]
    to: tuple[str, ...]
    validated: bool


@dataclass(frozen=True)
class Description:
    columns: dict[str, SourceColumn]
    unreadable: tuple[str, ...]
    # The key is empty if no unique index covers only columns that are readable and never NULL.
    key: tuple[str, ...]
    foreign_keys: tuple[ForeignKey, ...]


def relations(session: Session) -> list[Relation]:
    return [Relation(*row) for row in session.rows(SQL.relations())]


def describe(session: Session, relation: Relation) -> Description:
    found = session.rows(SQL.columns(relation.oid))
    readable = {name: (not_null, comment) for name, not_null, comment, may_read in found if may_read}
    columns = {}
    types = result_types(session, f"SELECT {listed(readable)} FROM {relation.sql}") if readable else {}
    for name, spelled in types.items():
        base, brackets, _ = spelled.partition("[]")
        type_name = _SHORT.get(base, base) + brackets
        portable = bool(_PORTABLE.fullmatch(type_name))
        columns[name] = SourceColumn(type_name if portable else "text", *readable[name], needs_cast=not portable)
    filled = {name for name, column in columns.items() if column.not_null}
    keys = (tuple(key) for (key,) in session.rows(SQL.unique_keys(relation.oid)) if set(key) <= filled)
    foreign_keys = (
        ForeignKey(parent, tuple(own), tuple(to), validated)
        for parent, own, to, validated in session.rows(SQL.foreign_keys(relation.oid))
    )
    unreadable = tuple(name for name, *_ in found if name not in readable)
    return Description(columns, unreadable, next(keys, ()), tuple(dict.fromkeys(foreign_keys)))
