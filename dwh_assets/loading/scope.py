"""The part of a table that a load recomputes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date

from resources.sql import NO_DAY, matched, on_days, quote


@dataclass(frozen=True)
class Part:
    """The rows whose `columns` have the values of a row in a scratch table."""

    relation: str
    columns: tuple[str, ...]
    has_nulls: bool = False
    # Scratch tables with the rows of an input that the part needs, by the id of each mention of that input.
    gathered: Mapping[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Scope:
    everything: bool = False
    # Recomputed in full.
    days: frozenset[date] = frozenset()
    parts: tuple[Part, ...] = ()
    # Among the days, those that are staged only to see which keys they have. They are not published.
    lookups_only: frozenset[date] = frozenset()

    def __bool__(self) -> bool:
        return self.everything or bool(self.days or self.parts)

    def with_days(self, days: Iterable[date], day_column: str | None) -> "Scope":
        wider = self.days | set(days)
        return replace(self, days=wider, everything=self.everything or (not day_column and NO_DAY in wider))

    def covers(self, day: date) -> bool:
        return self.everything or day in self.days

    def columns(self, day_column: str | None) -> set[str]:
        """The columns that a query must return to be limited to this scope."""
        if self.everything:
            return set()
        return {name for part in self.parts for name in part.columns} | ({day_column or ""} if self.days else set())

    def passes(self, day_column: str | None) -> Iterator[tuple[str, Part | None]]:
        """Predicates on `q` that share out the scope's rows. Joined by OR instead, they could use no index."""
        if self.everything or not self:
            yield str(self.everything), None
            return
        earlier: list[str] = []
        for holds, fails, part in self._predicates(day_column):
            yield " AND ".join([holds, *earlier]), part
            earlier.append(fails)

    def _predicates(self, day_column: str | None) -> Iterator[tuple[str, str, Part | None]]:
        if self.days:
            on_day = on_days(day_column, "q", self.days)
            yield on_day, f"{on_day} IS NOT TRUE", None
        for part in self.parts:
            exists = f"EXISTS (SELECT 1 FROM {part.relation} AS s WHERE {matched(part.columns, 's', 'q')})"
            yield exists, f"NOT {exists}", part
            if part.has_nulls:
                # NULL matches NULL. All rows with a NULL there are recomputed, which keeps the join above a plain one.
                has_null = "(" + " OR ".join(f"q.{quote(name)} IS NULL" for name in part.columns) + ")"
                yield has_null, f"NOT {has_null}", None


EVERYTHING = Scope(everything=True)
