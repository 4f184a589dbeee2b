"""Finds what a migration or a script destroys of the data that no sync can rebuild.

That data is every version of a history, the rows marked as deleted, surrogate keys, a feed's rows, acceptances, the
rows that a source forgets, and the tables that have no table file. Its rows are hashed before the statements run, and
each must still be there after.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.frames import FrameTable
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.schema.effects import Effects, has_rows
from dwh_assets.schema.shapes import Shape, keeps_every_value
from resources.postgres.session import Session
from resources.sql import quote, relation


@dataclass(frozen=True)
class _Part:
    """Some rows and columns of a table that must survive. Columns are given by number, which outlasts a rename."""

    noun: str
    columns: Collection[int]
    only_marked: bool = False


@contextmanager
def data_lost(session: Session, catalog: Catalog, trial: Effects, may_erase: bool = False) -> Iterator[list[str]]:
    """Fills the list with what the block has destroyed. `trial` has the effects of an undone run of the same block.

    Dropping or narrowing what has rows counts in any table. With `may_erase`, the personal columns of rows
    marked as deleted do not count.
    """
    lost = [what for table, what in trial.losses() if has_rows(session, table)]
    noted: list[tuple[Shape, Shape, _Part, int]] = []
    for old, new in ((trial.before[oid], trial.after[oid]) for oid in sorted(trial.written)):
        for part in _parts(session, catalog, old, new, may_erase):
            rows = session.scratch(f"kept_{len(noted)}", _hashes(part, old, new), ["hash"])
            noted.append((old, new, part, rows))
    yield lost
    for number, (old, new, part, rows) in enumerate(noted):
        missing = f"SELECT hash FROM pg_temp.kept_{number} EXCEPT ALL {_hashes(part, new, new)}"
        if rows and (count := session.value(f"SELECT count(*) FROM ({missing}) AS missing")):
            lost.append(f"changes or deletes {count:,} of the {rows:,} {part.noun} in {old.name}")


def _parts(session: Session, catalog: Catalog, old: Shape, new: Shape, may_erase: bool) -> list[_Part]:
    """Tells a table's kind by its columns, because its file describes it as it will be after the last migration."""
    # A column that is dropped or narrowed is a loss whatever its values, and `Effects.losses` reports it.
    names = {
        number: new.columns[number][0]
        for number, (_, type_name) in old.columns.items()
        if number in new.columns and keeps_every_value(type_name, new.columns[number][1])
    }
    table = catalog.by_name.get(new.name)
    if "ended_by_delete" in old.types:
        # A current version too: the next sync would close it with the wrong values.
        return [_Part("versions", names)]
    if {"src_file", "src_row", "src_delivered_at"} <= old.types.keys():
        return [_Part("rows from files", names)]
    if not isinstance(table, WarehouseTable) or not table.is_stored or catalog.source_keeps_days(table) is not None:
        return [_Part("rows", names)]
    if isinstance(table, FrameTable):
        return [_Part("rows from Python", names)]
    parts = []
    if "deleted_ind" in old.types:
        erasable = catalog.personal(table) if may_erase else ()
        parts.append(_Part("rows marked as deleted", [n for n in names if names[n] not in erasable], only_marked=True))
    if table.surrogate_key or session.exists(f"meta.{quote(old.name)}"):
        keys = {*table.key, table.surrogate_key}
        is_known = keys <= set(names.values())
        parts.append(_Part("surrogate keys", [n for n in names if names[n] in keys or not is_known]))
    return parts


def _hashes(part: _Part, shape: Shape, final: Shape) -> str:
    """Returns a SELECT of a hash for each row. A value is hashed in its final type, so that widening changes none."""
    values = []
    for number in part.columns:
        (name, type_name), (_, final_type) = shape.columns[number], final.columns[number]
        values.append(quote(name) + f"::{final_type}" * (final_type != type_name))
    where = "deleted_ind" if part.only_marked and shape.types.get("deleted_ind") == "boolean" else "true"
    return f"SELECT md5(ROW({', '.join(values)})::text)::uuid AS hash FROM {relation(shape.name)} WHERE {where}"
