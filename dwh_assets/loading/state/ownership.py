"""A warehouse belongs to one project. Another would take its migrations for edited, or replace its tables."""

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.loading.state.ledger import bookkeeping, write_fact
from dwh_assets.loading.state.migrated import loaded_versions
from dwh_assets.schema.migrations import SERIES, applied_in_warehouse, read_series
from resources.errors import UsageError
from resources.postgres.session import Session


def refuse_other_project(session: Session, catalog: Catalog) -> None:
    """A project without an id is known by its first migration, or by any of its tables."""
    if not session.exists("meta.facts"):
        return
    if owner := _owner(session):
        is_other, advice = owner != catalog.project.id, f"If it is this one, write id: {owner} in sql/project.yaml."
    else:
        first = next(iter(applied_in_warehouse(session, "greenplum").values()), None)
        is_known = first in (None, *(migration.checksum for migration in read_series(catalog.folder / SERIES)))
        loaded = loaded_versions(session)
        is_other, advice = not is_known and bool(loaded) and not loaded.keys() & catalog.by_name.keys(), ""
    if is_other:
        raise UsageError(
            f"This warehouse belongs to another project. Give each a database of its own. {advice}".strip()
        )


def claim(session: Session, catalog: Catalog) -> None:
    if catalog.project.id and not _owner(session):
        with bookkeeping(session):
            write_fact(session, "project", catalog.project.id)


def _owner(session: Session) -> str | None:
    return session.value("SELECT value FROM meta.facts WHERE name = 'project'") or None
