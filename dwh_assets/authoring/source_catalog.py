"""What a PostgreSQL source's catalog says of its tables."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from resources.postgres.result_types import result_types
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
    # The tables that it inherits from, the nearest first, and the columns that it does not inherit.
    ancestors: tuple[int, ...]
    own_columns: tuple[str, ...]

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
    # False if some partition or INHERITS child of the table does not enforce it.
    covers_all_rows: bool


@dataclass(frozen=True)
class Description:
    columns: dict[str, SourceColumn]
    unreadable: tuple[str, ...]
    # The key is empty if no unique index covers only columns that are readable and never NULL.
    key: tuple[str, ...]
    foreign_keys: tuple[ForeignKey, ...]


def relations(session: Session) -> list[Relation]:
    return [
        Relation(oid, schema, name, is_view, comment, tuple(above), tuple(own))
        for oid, schema, name, is_view, comment, above, own in session.rows(SQL.relations())
    ]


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
    # A child does not inherit its parent's key, although it is usually meant to.
    unique = (key for oid in (relation.oid, *relation.ancestors) for (key,) in session.rows(SQL.unique_keys(oid)))
    keys = (tuple(key) for key in unique if set(key) <= filled)
    foreign_keys = tuple(
        ForeignKey(parent, tuple(own), tuple(to), *flags)
        for parent, own, to, *flags in session.rows(SQL.foreign_keys(relation.oid))
        if set(own) <= {name for name, *_ in found}
    )
    unreadable = tuple(name for name, *_ in found if name not in readable)
    return Description(columns, unreadable, next(keys, ()), foreign_keys)
