"""Matches declared columns to those of a CSV file. The catalog imports this module, so it must not import Arrow."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal

Kind = Literal["number", "moment"]

_NUMBER_TYPES = r"(smallint|integer|bigint|int[248]?|numeric|decimal|real|double precision|float[48]?)(\(.*\))?"
_MOMENT_TYPES = r"date|timestamp(tz)?(\(\d\))?( with(out)? time zone)?"


def kind_of(type_name: str) -> Kind | None:
    """Returns how values of the type are parsed, or None if they are stored as they came."""
    if re.fullmatch(_NUMBER_TYPES, type_name):
        return "number"
    return "moment" if re.fullmatch(_MOMENT_TYPES, type_name) else None


@lru_cache
def plain_heading(heading: str) -> str:
    """Drops a heading's case, spaces and punctuation. Symbols stay, because `Margin %` is not `Margin $`."""
    folded = unicodedata.normalize("NFKC", heading).casefold()
    return "".join(sign for sign in folded if unicodedata.category(sign)[0] in "LMNS" or sign in "%‰#")


def bare_heading(heading: str) -> str:
    """Keeps only a heading's letters and digits."""
    return re.sub(r"[\W_]", "", plain_heading(heading))


class Headings:
    """What a header may call each declared column."""

    def __init__(self, known: Mapping[str, Sequence[str]]) -> None:
        self.known = known
        self._by_plain = {plain_heading(heading): name for name, own in known.items() for heading in own}
        self._by_bare: dict[str, list[str]] = {}
        for plain in self._by_plain:
            self._by_bare.setdefault(bare_heading(plain), []).append(plain)

    def columns(self, cells: Sequence[str]) -> list[str | None]:
        """Returns the column that each cell of a row names. A cell with the right symbols wins over one without."""
        exact = [self._by_plain.get(plain_heading(cell)) if cell.strip() else None for cell in cells]
        loose = (None if name in exact else name for name in map(self._apart_from_symbols, cells))
        return [first or second for first, second in zip(exact, loose, strict=True)]

    def _apart_from_symbols(self, cell: str) -> str | None:
        """`Total $` may stand for `Total` and the reverse, but never for `Total %`."""
        bare = bare_heading(cell)
        alike = self._by_bare.get(bare, []) if bare else []
        names = {self._by_plain[plain] for plain in alike}
        return names.pop() if len(names) == 1 and (alike == [bare] or plain_heading(cell) == bare) else None
