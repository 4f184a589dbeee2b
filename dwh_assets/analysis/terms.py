"""The columns of a plan's relations, and the expressions over them that can be written anywhere."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from resources.sql import quote


@dataclass(eq=False)
class Field:
    """A column of one relation. Two mentions of a table share none."""

    name: str
    type: str | None = None
    # The fields that a `*` has copied into this one.
    starred: tuple[Field, ...] = ()
    # The SELECT spells out this field, or one that a `*` has copied it into.
    is_named: bool = False
    # Set if it is a column that is stored as text and read so, or a plain copy of one: the column's declared type.
    source_type: str | None = None
    # It is such a column, cast to its declared type.
    is_cast: bool = False

    def stored(self, alias: str) -> str:
        """The value of a table's field in a row as it is stored. The alias ends with its dot."""
        return f"CAST({alias}{quote(self.name)} AS {self.type})" if self.is_cast else alias + quote(self.name)

    def mark_named(self) -> None:
        self.is_named = True
        for original in self.starred:
            original.mark_named()


@dataclass(frozen=True)
class Term:
    """An expression whose value depends on the fields of one row alone, as text with those fields left open."""

    pieces: tuple[str | Field, ...]
    # The term is NULL if any of these is.
    strict: frozenset[Field] = frozenset()
    type: str | None = None
    # Set if it is the first of these fields that is not NULL, or a cast of that.
    coalesced: tuple[Field, ...] = ()
    is_cast: bool = False

    @staticmethod
    def of(one: Field) -> Term:
        return Term((one,), frozenset({one}), one.type, (one,))

    @cached_property
    def fields(self) -> frozenset[Field]:
        return frozenset(piece for piece in self.pieces if isinstance(piece, Field))

    @property
    def as_field(self) -> Field | None:
        return self.pieces[0] if len(self.pieces) == 1 and isinstance(self.pieces[0], Field) else None

    def sql(self, value_of: Callable[[Field], str]) -> str:
        text = "".join(piece if isinstance(piece, str) else value_of(piece) for piece in self.pieces)
        return text if self.as_field else f"({text})"

    def cast(self, type_name: str) -> Term:
        return Term(
            ("CAST(", *self.pieces, f" AS {type_name})"),
            self.strict,
            type_name,
            () if self.is_cast else self.coalesced,
            True,
        )

    def substituted(self, terms: Mapping[Field, Term]) -> Term:
        if one := self.as_field:
            return terms[one]
        pieces: list[str | Field] = []
        for piece in self.pieces:
            inner = (piece,) if isinstance(piece, str) else terms[piece].pieces
            pieces += inner if isinstance(piece, str) or terms[piece].as_field else ("(", *inner, ")")
        strict = frozenset(one for outer in self.strict for one in terms[outer].strict)
        merged = [terms[one] for one in self.coalesced]
        is_merged = all(term.coalesced and not term.is_cast for term in merged)
        coalesced = tuple(one for term in merged for one in term.coalesced) if is_merged else ()
        return Term(tuple(pieces), strict, self.type, coalesced, self.is_cast)


class Comparison(NamedTuple):
    left: Term
    operator: str
    right: Term

    def both_ways(self) -> tuple[Comparison, Comparison]:
        return self, Comparison(self.right, self.operator.translate(str.maketrans("<>", "><")), self.left)
