"""Migrates all of a project's databases."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.state import migrated, pairing
from dwh_assets.project import Project
from dwh_assets.schema import clickhouse_drift, drift, migrations
from dwh_assets.schema.clickhouse import migrate_clickhouse
from dwh_assets.schema.clickhouse_drift import SERIES, identity
from dwh_assets.schema.consent import Consent
from dwh_assets.schema.effects import written
from dwh_assets.schema.layouts import layout_drift
from dwh_assets.schema.migrations import Migration, read_series
from dwh_assets.schema.shapes import Shape, shapes
from resources.postgres.session import Session
from resources.warehouse import lock_until_close


def migrate_project(project: Project, allow_data_loss: bool = False) -> Iterator[Migration]:
    """Migrates the warehouse and then ClickHouse. The warehouse's lock keeps loads out until both are done."""
    folder, consent = project.catalog.folder, Consent(allow_data_loss)
    with project.engines.warehouse.session() as session:
        yield from migrate_warehouse(session, folder, consent)
        if read_series(folder / SERIES):
            with project.engines.clickhouse.session() as clickhouse:
                if identity(clickhouse) is None:
                    pairing.forget(session, [table.name for table in project.catalog.of_kind(ClickHouseTable)])
                yield from migrate_clickhouse(clickhouse, project.catalog, consent)
                pairing.remember(session, identity(clickhouse))


def migrate_warehouse(session: Session, sql_folder: Path, consent: Consent) -> Iterator[Migration]:
    """Applies each pending migration in a transaction of its own, when no load is running."""
    lock_until_close(session, "turn")
    migrations.open_record(session)
    for migration in migrations.pending_in_warehouse(session, sql_folder):
        with rebuilding_what_changes(session) as before:
            migrations.execute_judged(session, migration, before, consent)
        migrations.record_applied(session, migration)
        session.commit()
        yield migration


@contextmanager
def rebuilding_what_changes(session: Session) -> Iterator[dict[int, Shape]]:
    """Has the next sync rebuild each table whose columns or rows the block changes. Yields the tables as they are."""
    before = shapes(session)
    yield before
    after = shapes(session)
    remaining = {shape.name for shape in after.values()}
    changed = {shape.name for oid, shape in (*before.items(), *after.items()) if before.get(oid) != after.get(oid)}
    changed |= {after[oid].name for oid in written(session, after)}
    for name in changed & migrated.loaded_versions(session).keys():
        (migrated.mark_for_rebuild if name in remaining else migrated.forget_dropped)(session, name)


def first_drift(project: Project) -> str | None:
    """Describes one way in which a database differs from the table files, if any does."""
    ours = project.catalog.of_kind(WarehouseTable)
    with project.engines.warehouse.session() as session:
        for difference in chain(drift.differences(session, ours), layout_drift(project.catalog.folder, ours)):
            return str(difference)
    if tables := project.catalog.of_kind(ClickHouseTable):
        with project.engines.clickhouse.session() as clickhouse:
            for other in clickhouse_drift.differences(clickhouse, tables):
                return f"in ClickHouse {other}"
    return None
