"""A mart against its source, by month and day, with the parts on which the two sides differ."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from itertools import groupby

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import SelectTable
from resources.masking import MASK
from resources.postgres.session import Session
from resources.sql import Statements, literal

SQL = Statements(__file__)
# The days that differ share this many parts, and each shows its largest differences.
_PARTS_IN_ALL, _MOST_PARTS_OF_A_DAY, _FEWEST_PARTS_OF_A_DAY = 10_000, 200, 3


@dataclass(frozen=True)
class Line:
    """A month, a day or a part. A side is None where it has no row."""

    name: str
    warehouse: Decimal | None
    source: Decimal | None
    # Parts that differ, and those of them that the next sync will settle. Equal sums can hide both.
    differing: int
    due: int
    lines: list["Line"] = field(default_factory=list)

    @classmethod
    def sum_of(cls, name: str, lines: list["Line"]) -> "Line":
        sides = (_total(line.warehouse for line in lines), _total(line.source for line in lines))
        return cls(name, *sides, sum(line.differing for line in lines), sum(line.due for line in lines), lines)

    def shown(self) -> list[object]:
        """With the figures as text, because a browser's numbers would round them."""
        difference = (self.warehouse or Decimal()) - (self.source or Decimal())
        sides = ("no row" if side is None else f"{side:,f}" for side in (self.warehouse, self.source))
        share = f"{difference / abs(self.source):+.2%}" if difference and self.source else ""
        share = "under 0.01%" if share[1:] == "0.00%" else share
        below = [line.shown() for line in self.lines]
        return [self.name, *sides, f"{difference:+,f}" if difference else "", share, self.differing, self.due, below]


@dataclass(frozen=True)
class Comparison:
    table: str
    check: str
    measure: str
    total: Line

    @property
    def query(self) -> str:
        return str(SQL.by_hand(*map(literal, (self.table, self.check, self.measure)))).strip()


def read_comparisons(session: Session, catalog: Catalog) -> list[Comparison]:
    """Only sums and the differing parts leave the database."""
    days = session.rows(SQL.by_day(), [list(catalog.by_name)])
    parts: dict[tuple[str, str, str, date], list[Line]] = {}
    if differing := [row[3] for row in days if row[6]]:
        most = max(_FEWEST_PARTS_OF_A_DAY, min(_MOST_PARTS_OF_A_DAY, _PARTS_IN_ALL // len(differing)))
        masked = {name for name in {row[0] for row in days} if _has_personal_parts(catalog, name)}
        for name, check, measure, day, part, *sides, is_due in session.rows(SQL.parts(), [list(set(differing)), most]):
            line = Line(MASK if name in masked else part or "all rows", sides[0], sides[1], 1, int(is_due))
            parts.setdefault((name, check, measure, day), []).append(line)
    comparisons = []
    for (name, check, measure), rows in groupby(days, lambda row: row[:3]):
        lines = [Line(str(row[3]), row[4], row[5], row[6], row[7], parts.get(row[:4], [])) for row in rows]
        months = [Line.sum_of(month, _folded(list(own))) for month, own in groupby(lines, lambda line: line.name[:7])]
        comparisons.append(Comparison(name, check, measure, Line.sum_of("", months)))
    return sorted(comparisons, key=lambda comparison: comparison.total.differing == comparison.total.due)


def _folded(days: list[Line]) -> list[Line]:
    """Beside days that differ, the equal ones take one line."""
    equal, differing = [day for day in days if not day.differing], [day for day in days if day.differing]
    return [*differing, Line.sum_of(f"{len(equal)} equal days", equal)] if differing and len(equal) > 1 else days


def _has_personal_parts(catalog: Catalog, name: str) -> bool:
    table = catalog[name]
    declared = table.header.matches_source if isinstance(table, SelectTable) else None
    personal = catalog.personal(table)
    return bool(personal.intersection(declared.by) if declared else personal)


def _total(sides: Iterable[Decimal | None]) -> Decimal | None:
    known = [side for side in sides if side is not None]
    return sum(known, Decimal()) if known else None
