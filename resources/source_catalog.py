"""What a source's catalog says of its tables, whatever its engine. `dwh scaffold` writes table files from it."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from resources.sql import quote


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
