"""What statements have done to the warehouse's tables in the open transaction, whatever their text says."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from dwh_assets.schema.shapes import Shape, keeps_every_value, shapes
from resources.postgres.session import Session
from resources.sql import relation

# INSERT, UPDATE and DELETE take one of these locks, also through a view, a trigger or a function.
_LOCKED_FOR_WRITING = """
SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND mode IN ('RowExclusiveLock', 'ExclusiveLock')
"""


@dataclass(frozen=True)
class Effects:
    """Tables are given by their oid, which outlasts a rename."""

    before: Mapping[int, Shape]
    after: Mapping[int, Shape]
    # The tables on both sides whose values may have changed.
    written: Collection[int]

    @property
    def changed(self) -> set[str]:
        """The names, old and new, of the tables whose columns or values may have changed."""
        sides = (*self.before.items(), *self.after.items())
        return {one.name for oid, one in sides if oid in self.written or self.before.get(oid) != self.after.get(oid)}

    def reshapes(self, name: str) -> bool:
        """Tells whether the table of that name was dropped or renamed, or has other columns now."""
        return any(shape.name == name and self.after.get(oid) != shape for oid, shape in self.before.items())

    def without(self, oids: Collection[int]) -> "Effects":
        before = {oid: shape for oid, shape in self.before.items() if oid not in oids}
        return Effects(before, self.after, before.keys() & self.written)

    def losses(self) -> Iterator[tuple[str, str]]:
        """Yields each table that is dropped, or has a column dropped or narrowed, with a description of that."""
        for oid, shape in self.before.items():
            if oid not in self.after:
                yield shape.name, f"drops the table {shape.name}"
                continue
            for number, (column, old) in shape.columns.items():
                if number not in self.after[oid].columns:
                    yield shape.name, f"drops the column {shape.name}.{column}"
                elif not keeps_every_value(old, new := self.after[oid].columns[number][1]):
                    yield shape.name, f"turns {shape.name}.{column} from {old} into {new}"


def effects_of(session: Session, run: Callable[[], None]) -> Effects:
    before = shapes(session)
    run()
    after, locked = shapes(session), {oid for (oid,) in session.rows(_LOCKED_FOR_WRITING)}
    written = {
        oid
        for oid in before.keys() & after.keys()
        if oid in locked or not before[oid].revisions.items() <= after[oid].revisions.items()
    }
    return Effects(before, after, written)


def has_rows(session: Session, table: str) -> bool:
    return bool(session.rows(f"SELECT 1 FROM {relation(table)} LIMIT 1"))


def row_count(session: Session, table: str) -> int:
    return int(session.value(f"SELECT count(*) FROM {relation(table)}"))
