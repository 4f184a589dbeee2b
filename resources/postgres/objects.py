"""The functions and relations of a warehouse that no table file makes, as its system catalog describes them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from resources.postgres.session import Session
from resources.sql import Statements, quote

SQL = Statements(__file__)


@dataclass(frozen=True)
class Object:
    schema: str
    name: str
    is_on_search_path: bool
    # Changes whenever the object is changed.
    definition: str
    # The SQL of a view or a function, where that can be read, and the search path that the function sets for it.
    body: str | None
    search_path: str
    # Without a body, its result may change at any time, and nothing shows when.
    is_opaque: bool
    is_immutable: bool
    holds_rows: bool

    @property
    def full_name(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def relation(self) -> str:
        return f"{quote(self.schema)}.{quote(self.name)}"


def named(read: Callable[..., list[tuple[Any, ...]]], names: Collection[str], are_functions: bool) -> list[Object]:
    """Looks in every schema. Of the server's own functions, it returns only the volatile ones."""
    return [Object(*row) for row in read(SQL.functions() if are_functions else SQL.relations(), list(names))]


def fingerprint(session: Session, relation: str) -> tuple[int, int]:
    """Reads all the rows, and returns their count and the sum of their hashes."""
    [(rows, hashed)] = session.rows(SQL.fingerprint(relation))
    return rows, int(hashed)


def activity(session: Session, relations: Collection[str]) -> str:
    """A text that changes soon after one of the tables, or a partition of one, is written to. It reads no row."""
    oids = [oid for (oid,) in session.rows(SQL.with_partitions(), [list(relations)])]
    return str(session.rows(SQL.activity(session.dialect.where_rows_are("pg_class")), [oids]))


def other_types(session: Session, relation: str, types: Mapping[str, str]) -> list[tuple[str, str | None]]:
    """Each column whose type is not the given one, with its actual type, or with None if it is missing."""
    return session.rows(SQL.other_types(), [list(types), list(types.values()), relation])
