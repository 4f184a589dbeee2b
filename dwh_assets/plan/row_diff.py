"""How the rows of a table that was built aside differ from the published ones."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.schema.drift import columns_of
from resources.masking import MASK
from resources.postgres.session import Session
from resources.sql import Statements, relation

SQL = Statements(__file__)
_SAMPLES = 3


@dataclass(frozen=True)
class Sample:
    # "added", "removed" or "changed".
    kind: str
    key: Mapping[str, str | None]
    # The old and the new value of each column that has changed.
    values: Mapping[str, tuple[str | None, str | None]]


@dataclass(frozen=True)
class RowDiff:
    added: int
    removed: int = 0
    changed: int = 0
    same: int = 0
    changed_by_column: Mapping[str, int] = field(default_factory=dict)
    samples: Sequence[Sample] = ()


def compare_rows(session: Session, table: WarehouseTable, personal: Collection[str]) -> RowDiff:
    """Rows are paired by key or, without one that the published table has, by all the columns that both have."""
    had = columns_of(session, table.name)
    common = [name for name in table.header.columns if name in had]
    if not common:
        return RowDiff(session.value(f"SELECT count(*) FROM {table.live_rows} AS t"))
    key = list(table.natural_key) if table.natural_key and set(table.natural_key) <= set(common) else common
    others = [name for name in common if name not in key]
    was_live = "valid_to IS NULL" if "ended_by_delete" in had else "NOT deleted_ind" if "deleted_ind" in had else "true"
    # A number that has only gained or lost zeros after the point has not changed.
    numbers = [
        name for name in common if had[name].startswith("numeric") and table.stored[name].type.startswith("numeric")
    ]
    old = f"(SELECT * FROM {relation(table.name)} WHERE {was_live})"
    session.scratch("paired", SQL.paired(old, table.live_rows, key, others, numbers), is_ours=True)
    counts = dict(session.rows("SELECT kind, count(*) FROM paired GROUP BY kind"))
    by_column = dict(
        session.rows("SELECT name, count(*) FROM (SELECT unnest(changed) AS name FROM paired) AS c GROUP BY 1")
    )

    def shown(names: Sequence[str], values: Sequence[str | None]) -> dict[str, str | None]:
        return {n: MASK if n in personal and v is not None else v for n, v in zip(names, values, strict=True)}

    samples = [
        Sample(kind, shown(key, keys), {n: (shown(others, before)[n], shown(others, after)[n]) for n in changed})
        for kind, keys, before, after, changed in session.rows(SQL.samples(_SAMPLES))
    ]
    added, removed, changed, same = (counts.get(kind, 0) for kind in ("added", "removed", "changed", "same"))
    return RowDiff(added, removed, changed, same, {n: by_column[n] for n in others if n in by_column}, samples)
