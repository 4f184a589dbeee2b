"""Migrates all of a project's databases."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import chain

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.clickhouse.swapped import CopyTable, SummaryTable
from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.description import described
from dwh_assets.loading.state import migrated, pairing
from dwh_assets.loading.state.grants import apply_grants
from dwh_assets.project import Project
from dwh_assets.schema import drift, migrations
from dwh_assets.schema.clickhouse import drift as clickhouse_drift
from dwh_assets.schema.clickhouse.drift import SERIES, identity
from dwh_assets.schema.clickhouse.migrations import migrate_clickhouse
from dwh_assets.schema.consent import Consent
from dwh_assets.schema.effects import Effects, effects_of, row_count
from dwh_assets.schema.irreplaceable import data_lost
from dwh_assets.schema.layouts import layout_drift
from dwh_assets.schema.migrations import BOOKKEEPING, Migration, read_series
from resources.postgres.session import Session
from resources.warehouse import lock_until_close


def migrate_project(
    project: Project, allow_data_loss: bool = False, on_wait: Callable[[], None] = lambda: None
) -> Iterator[Migration]:
    """Migrates the warehouse and then ClickHouse. The warehouse's lock keeps loads out until both are done."""
    consent = Consent(allow_data_loss)
    if not project.settings.greenplum_dsn:
        project.settings.embedded.learn_letters("warehouse")
    with project.engines.warehouse.session() as session:
        lock_until_close(session, "turn", on_wait)
        yield from _migrate_warehouse(project, session, consent)
        apply_grants(session, project.catalog)
        if read_series(project.catalog.folder / SERIES):
            with project.engines.clickhouse.session() as clickhouse:
                if identity(clickhouse) is None:
                    pairing.forget(session, [table.name for table in project.catalog.of_kind(ClickHouseTable)])
                for migration in migrate_clickhouse(clickhouse, project.catalog, consent):
                    _rebuild_named(session, project.catalog, migration)
                    yield migration
                pairing.remember(session, identity(clickhouse))


def _migrate_warehouse(project: Project, session: Session, consent: Consent) -> Iterator[Migration]:
    """Applies each pending migration in a transaction of its own."""
    migrations.open_record(session)
    # A table that these migrations make has only rows that they wrote, so a new environment needs no consent.
    new_tables = set[int]()
    for migration in migrations.pending_in_warehouse(session, project.catalog.folder):
        run = partial(migrations.execute, project.engines.warehouse, session, migration)
        if migration.path.parent == BOOKKEEPING:
            effects, destroyed = effects_of(session, run), list[str]()
        else:
            effects, destroyed = _run_judged(session, project.catalog, run, new_tables)
            consent.use_for(str(migration), destroyed)
        # Once a table has been dropped, a new one may hold the only copy of its rows.
        new_tables = set() if destroyed else new_tables | (effects.after.keys() - effects.before.keys())
        rebuild_changed(session, effects)
        migrations.record_applied(session, migration)
        session.commit()
        yield migration


def _run_judged(
    session: Session, catalog: Catalog, run: Callable[[], None], exempt: Collection[int]
) -> tuple[Effects, list[str]]:
    """Returns a migration's effects, and what it has destroyed. A first run shows which tables must be compared."""
    with session.savepoint():
        effects = effects_of(session, run)
        trial = effects.without(exempt)
        if not trial.written and not any(trial.losses()):
            return effects, []
        session.undo()
    with data_lost(session, catalog, trial) as lost:
        had = {oid: row_count(session, trial.before[oid].name) for oid in trial.written}
        effects = effects_of(session, run)
    # A sync would bring these rows back, but readers would miss them until then.
    deleted = [
        f"deletes {rows - left:,} of the {rows:,} rows of {trial.before[oid].name}"
        for oid, rows in had.items()
        if (left := row_count(session, trial.after[oid].name)) < rows
    ]
    return effects, lost + deleted


def rebuild_changed(session: Session, effects: Effects) -> None:
    """Has the next sync rebuild each loaded table whose columns or values have changed, and then its dependants."""
    remaining = {shape.name for shape in effects.after.values()}
    for name in effects.changed & migrated.loaded_versions(session).keys():
        (migrated.mark_for_rebuild if name in remaining else migrated.forget_dropped)(session, name)


def _rebuild_named(session: Session, catalog: Catalog, migration: Migration) -> None:
    """Has the next sync rebuild the copies and summaries that a ClickHouse migration names. Its effects are unknown."""
    named, loaded = set(re.findall(r"\w+", migration.text)), migrated.loaded_versions(session)
    for table in catalog.of_kind(ClickHouseTable):
        own = {name.partition(".")[2] for name in clickhouse_drift.objects(table)}
        if isinstance(table, CopyTable | SummaryTable) and own & named and table.name in loaded:
            migrated.mark_for_rebuild(session, table.name)
    session.commit()


def first_drift(project: Project) -> str | None:
    """Describes one way in which a database differs from the table files, if any does."""
    with project.engines.warehouse.session() as session:
        ours = described(project.catalog, session).of_kind(WarehouseTable)
        for difference in chain(drift.differences(session, ours), layout_drift(project.catalog.folder, ours)):
            return str(difference)
    if tables := project.catalog.of_kind(ClickHouseTable):
        with project.engines.clickhouse.session() as clickhouse:
            for other in clickhouse_drift.differences(clickhouse, tables):
                return f"in ClickHouse {other}"
    return None
