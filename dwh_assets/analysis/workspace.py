"""What the analysis asks of a database while it works out a part of a table. The loader supplies it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from dwh_assets.analysis.lookups import Lookup


class Kept(NamedTuple):
    relation: str
    size: int


class Workspace(Protocol):
    def keep(self, select: str) -> Kept:
        """Puts the rows into a scratch table. The same SELECT gives the same table again."""

    def keep_values(self, select: str, columns: Sequence[str]) -> Kept:
        """Like `keep`, for different values by which rows will be looked up."""

    def gather(self, lookup: Lookup, columns: Sequence[str], is_probed: bool) -> str:
        """A relation with at least these columns of the rows. If probed, a subquery searches it for each outer row."""

    def rows(self, select: str) -> list[tuple[object, ...]]: ...

    def cost(self, select: str) -> float:
        """The planner's estimate."""

    def leaves_to_planner(self, lookup: Lookup, size: int) -> bool:
        """Whether a table that is joined to about that many rows is better read by the join than gathered first."""


@dataclass
class Rehearsal:
    """A workspace that runs nothing. It writes each step into the next, and notes the lookups."""

    lookups: list[Lookup] = field(default_factory=list)
    # Without them, the SQL that is returned is of no use, and stays short.
    writes_steps: bool = False

    def keep(self, select: str) -> Kept:
        return Kept(f"({select})" if self.writes_steps else "kept", 1)

    def keep_values(self, select: str, columns: Sequence[str]) -> Kept:
        return self.keep(select)

    def gather(self, lookup: Lookup, columns: Sequence[str], is_probed: bool) -> str:
        self.lookups.append(lookup)
        return f"({lookup.sql(columns)})" if self.writes_steps else "gathered"

    def rows(self, select: str) -> list[tuple[object, ...]]:
        return []

    def cost(self, select: str) -> float:
        return 0

    def leaves_to_planner(self, lookup: Lookup, size: int) -> bool:
        return False
