"""Rows that refer to a row of another table."""

from collections.abc import Iterator
from dataclasses import dataclass

from asset_checks.check import RowCheck
from asset_checks.subject import Parent, Subject
from resources.sql import quote


@dataclass(frozen=True, kw_only=True)
class NoOrphans(RowCheck):
    name: str = "no_orphans"
    description: str = "Every row that is referred to exists."
    parents: tuple[Parent, ...]

    @property
    def selects(self) -> list[str]:
        return [parent.query for parent in self.parents]

    def joins(self, subject: Subject) -> str:
        joins = []
        for n, parent in self._to_look_up(subject):
            # The parent's columns are renamed, or a rule in the same scan would find its own names twice.
            names = [f"_parent_{n}_{place}" for place in range(len(parent.to))]
            on = " AND ".join(f"r.{quote(own)} = {name}" for own, name in zip(parent.columns, names, strict=True))
            joins.append(f"LEFT JOIN ({subject.selects[parent.query]}) AS _parent_{n} ({', '.join(names)}) ON {on}")
        return "\n".join(joins)

    def conditions(self, subject: Subject) -> Iterator[tuple[str, str]]:
        for n, parent in self._to_look_up(subject):
            filled = "".join(f" AND r.{quote(column)} IS NOT NULL" for column in parent.columns)
            yield f"{', '.join(parent.columns)} is not in {parent.table}", f"_parent_{n}_0 IS NULL{filled}"

    def _to_look_up(self, subject: Subject) -> list[tuple[int, Parent]]:
        return [(n, one) for n, one in enumerate(self.parents) if one not in subject.staging.found_parents]
