"""Migrates all of a project's databases."""

from collections.abc import Iterator

from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.state import pairing
from dwh_assets.project import Project
from dwh_assets.schema import clickhouse_drift, drift
from dwh_assets.schema.clickhouse import migrate_clickhouse
from dwh_assets.schema.clickhouse_drift import SERIES, identity
from dwh_assets.schema.consent import Consent
from dwh_assets.schema.layouts import layout_drift
from dwh_assets.schema.migrations import Migration, migrate_warehouse, read_series


def migrate_project(project: Project, allow_data_loss: bool = False) -> Iterator[Migration]:
    """The warehouse's session keeps loads out until ClickHouse is migrated too."""
    folder, consent = project.catalog.folder, Consent(allow_data_loss)
    with project.engines.warehouse.session() as session:
        yield from migrate_warehouse(session, folder, consent)
        if read_series(folder / SERIES):
            with project.engines.clickhouse.session() as clickhouse:
                if identity(clickhouse) is None:
                    pairing.forget(session, [table.name for table in project.catalog.of_kind(ClickHouseTable)])
                yield from migrate_clickhouse(clickhouse, project.catalog, consent)
                pairing.remember(session, identity(clickhouse))


def first_drift(project: Project) -> str | None:
    """One way in which a database differs from the table files, if any does."""
    with project.engines.warehouse.session() as session:
        for difference in drift.differences(session, project.catalog.of_kind(WarehouseTable)):
            return str(difference)
    for layout in layout_drift(project.catalog.folder, project.catalog.of_kind(WarehouseTable)):
        return layout
    if tables := project.catalog.of_kind(ClickHouseTable):
        with project.engines.clickhouse.session() as clickhouse:
            for other in clickhouse_drift.differences(clickhouse, tables):
                return f"in ClickHouse {other}"
    return None
