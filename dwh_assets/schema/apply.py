"""Migrates all of a project's databases."""

from collections.abc import Iterator

from dwh_assets.project import Project
from dwh_assets.schema.migrations import Migration, migrate_warehouse


def migrate_project(project: Project) -> Iterator[Migration]:
    with project.engines.warehouse.session() as session:
        yield from migrate_warehouse(session, project.catalog.folder)
