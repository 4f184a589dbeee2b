"""Writes the next migration of each engine whose schema differs from the table files."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from dwh_assets.authoring.init import own_sql
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.catalog.unstored import ViewTable
from dwh_assets.loading.description import described
from dwh_assets.loading.state.migrated import loaded_versions
from dwh_assets.project import Project
from dwh_assets.schema import views
from dwh_assets.schema.clickhouse import migrations as clickhouse
from dwh_assets.schema.draft import Step, commented, drop_table, steps, with_layouts
from dwh_assets.schema.drift import differences
from dwh_assets.schema.effects import effects_of
from dwh_assets.schema.layouts import migrated_layouts
from dwh_assets.schema.migrations import execute, open_record, pending_in_warehouse, read_series
from dwh_assets.schema.shapes import shapes
from dwh_assets.upkeep.migrate import rebuild_changed
from resources.errors import UsageError
from resources.postgres.session import Session
from resources.warehouse import lock_until_close

_LONGEST_NAME = 100


def write_drafts(project: Project, name: str) -> Iterator[Path]:
    """Changes no database. The warehouse's draft is written first, and stays even if ClickHouse's then fails."""
    words = re.findall(r"[^\W_]+", name.removesuffix(".sql").lower())
    if not words or len(name) > _LONGEST_NAME:
        raise UsageError(f"--draft needs a name of at most {_LONGEST_NAME} characters, as in --draft add_city.")
    folder = own_sql(project.settings) / "migrations"
    for engine, find_steps in (("greenplum", _warehouse_steps), ("clickhouse", clickhouse_steps)):
        if found := find_steps(project):
            yield _write(folder / engine, words, found)


def _warehouse_steps(project: Project) -> list[Step]:
    catalog = project.catalog
    with project.engines.warehouse.session() as session:
        # The pending migrations count as applied. Nothing is committed, so only this session sees them.
        lock_until_close(session, "turn")
        open_record(session)
        for migration in pending_in_warehouse(session, catalog.folder):
            rebuild_changed(
                session, effects_of(session, partial(execute, project.engines.warehouse, session, migration))
            )
        tables = [table for table in described(catalog, session).of_kind(WarehouseTable) if table.is_stored]
        loaded_from = loaded_versions(session)
        # Such a table was loaded from its present file, so it is the database that has changed since.
        altered_by_hand = {table.name for table in tables if loaded_from.get(table.name) == table.version}
        found = list(differences(session, tables))
        layouts, dropped = migrated_layouts(catalog.folder), list(_without_a_file(session, catalog))
        restored = [t.name for t in tables if t.name in layouts and layouts[t.name].storage != t.storage]
        reshaped = [*(difference.name for difference in found if difference.actual), *restored, *dropped]
        return [
            *views.in_the_way(session, [view.name for view in catalog.of_kind(ViewTable)], reshaped),
            *with_layouts(list(steps(found, altered_by_hand)), found, tables, layouts),
            *map(drop_table, dropped),
        ]


def clickhouse_steps(project: Project) -> list[Step]:
    if not project.catalog.of_kind(ClickHouseTable):
        return []
    with project.engines.clickhouse.session() as session:
        return list(clickhouse.draft(session, project.catalog))


def _without_a_file(session: Session, catalog: Catalog) -> Iterator[str]:
    """Yields the tables without a file that a migration names and the loader has stamped. Others are not ours."""
    migrations = read_series(catalog.folder / "migrations/greenplum")
    named = set(re.findall(r"\w+\.\w+", " ".join(m.text for m in migrations).replace('"', "").lower()))
    named -= {table.name for table in catalog.of_kind(WarehouseTable) if not isinstance(table, ViewTable)}
    for shape in shapes(session).values():
        if shape.name in named and {"batch_id", "load_dttm"} <= shape.types.keys():
            yield shape.name


def _write(folder: Path, words: Sequence[str], found: Sequence[Step]) -> Path:
    number = max((migration.number for migration in read_series(folder)), default=0) + 1
    undo = list(dict.fromkeys(step.undo for step in reversed(found) if step.undo)) or ["nothing."]
    header = commented(f"Purpose: {' '.join(words)}.\nUndo: " + "\n      ".join(undo))
    path = folder / f"{number:04}_{'_'.join(words)}.sql"
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write("\n\n".join([header, *map(str, found)]) + "\n")
    return path
