"""Writes the next migration of each engine whose schema differs from the table files."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from dwh_assets.authoring.init import own_sql
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.catalog.rebuildable import is_rebuildable
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.catalog.unstored import ViewTable
from dwh_assets.loading.description import described
from dwh_assets.loading.rebuilds import divide, may_be_replaced
from dwh_assets.loading.state.migrated import loaded_versions
from dwh_assets.project import Project
from dwh_assets.schema import views
from dwh_assets.schema.clickhouse import migrations as clickhouse
from dwh_assets.schema.draft import Step, commented, drop_table, steps, with_layouts
from dwh_assets.schema.drift import Difference, differences
from dwh_assets.schema.layouts import created_tables, migrated_layouts, tables_named
from dwh_assets.schema.migrations import SERIES, read_series, reverted
from dwh_assets.schema.shapes import shapes
from dwh_assets.upkeep.migrate import apply_pending_uncommitted, reverted_migrations
from resources.errors import UsageError
from resources.postgres.session import Session

_LONGEST_NAME = 100


def write_drafts(project: Project, name: str) -> Iterator[Path]:
    """Changes no database. The warehouse's draft is written first, and stays even if ClickHouse's then fails."""
    words = re.findall(r"[^\W_]+", name.removesuffix(".sql").lower())
    if not words or len(name) > _LONGEST_NAME:
        raise UsageError(f"--draft needs a name of at most {_LONGEST_NAME} characters, as in --draft add_city.")
    folder = own_sql(project.settings) / "migrations"
    for engine, find_steps in (("greenplum", _warehouse_steps), ("clickhouse", clickhouse_steps)):
        if found := find_steps(project):
            yield _write(folder / engine, words, found, reverted_migrations(project))


def _warehouse_steps(project: Project) -> list[Step]:
    catalog = project.catalog
    with project.engines.warehouse.session() as session:
        apply_pending_uncommitted(project, session)
        tables = [table for table in described(catalog, session).of_kind(WarehouseTable) if table.is_stored]
        _, found = divide(list(differences(session, tables)), partial(may_be_replaced, session, catalog))
        # A table that a sync made, and that now keeps rows, is missing in a new environment until a migration makes it.
        made = {*created_tables(catalog.folder), *(d.name for d in found if not d.column)}
        laid_out = [table for table in tables if not is_rebuildable(table, catalog)]
        adopted = {table.name: Difference(table, table.name) for table in laid_out if table.name not in made}
        # Such a table was loaded from its present file, or changed by a migration that other environments never had.
        loaded_from, is_reverted = loaded_versions(session), bool(reverted(session, catalog.folder))
        unlike_others = {
            t.name for t in tables if is_reverted or t.name in adopted or loaded_from.get(t.name) == t.version
        }
        layouts, dropped = migrated_layouts(catalog.folder), list(_without_a_file(session, catalog))
        restored = [t.name for t in laid_out if t.name in layouts and layouts[t.name].storage != t.storage]
        reshaped = [*(d.name for d in found if d.actual), *restored, *dropped]
        return [
            *views.in_the_way(session, [view.name for view in catalog.of_kind(ViewTable)], reshaped),
            *steps(list(adopted.values()), adopted),
            *with_layouts(list(steps(found, unlike_others)), found, laid_out, layouts),
            *map(drop_table, dropped),
        ]


def clickhouse_steps(project: Project) -> list[Step]:
    if all(is_rebuildable(table, project.catalog) for table in project.catalog.of_kind(ClickHouseTable)):
        return []
    with project.engines.clickhouse.session() as session:
        return list(clickhouse.draft(session, project.catalog))


def _without_a_file(session: Session, catalog: Catalog) -> Iterator[str]:
    """Yields the tables without a file that a migration names and the loader has stamped. Others are not ours."""
    named = {name for migration in read_series(catalog.folder / SERIES) for name in tables_named(migration.text)}
    named -= {table.name for table in catalog.of_kind(WarehouseTable) if not isinstance(table, ViewTable)}
    for shape in shapes(session).values():
        if shape.name in named and {"batch_id", "load_dttm"} <= shape.types.keys():
            yield shape.name


def _write(folder: Path, words: Sequence[str], found: Sequence[Step], taken: Sequence[str]) -> Path:
    """`taken` names the applied migrations that are gone. A new file of such a name would count as edited."""
    number = (
        max([0, *(one.number for one in read_series(folder)), *(int(name.partition("_")[0]) for name in taken)]) + 1
    )
    undo = list(dict.fromkeys(step.undo for step in reversed(found) if step.undo)) or ["nothing."]
    header = commented(f"Purpose: {' '.join(words)}.\nUndo: " + "\n      ".join(undo))
    path = folder / f"{number:04}_{'_'.join(words)}.sql"
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write("\n\n".join([header, *map(str, found)]) + "\n")
    return path
