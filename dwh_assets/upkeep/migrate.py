"""Migrates all of a project's databases."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.clickhouse.swapped import CopyTable, SummaryTable
from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.catalog.rebuildable import is_rebuildable
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.description import BadSelect, described
from dwh_assets.loading.rebuilds import divide, may_be_replaced
from dwh_assets.loading.state import migrated, ownership, pairing
from dwh_assets.loading.state.grants import apply_grants
from dwh_assets.plan.dry_run import mistakes_on_no_rows
from dwh_assets.project import Project
from dwh_assets.schema import drift, migrations
from dwh_assets.schema.clickhouse import drift as clickhouse_drift
from dwh_assets.schema.clickhouse.drift import SERIES, identity
from dwh_assets.schema.clickhouse.migrations import migrate_clickhouse
from dwh_assets.schema.consent import Consent
from dwh_assets.schema.draft import create_table
from dwh_assets.schema.effects import Effects, effects_of, row_count
from dwh_assets.schema.irreplaceable import data_lost
from dwh_assets.schema.layouts import created_tables, layout_drift, tables_named
from dwh_assets.schema.migrations import BOOKKEEPING, Migration, read_series
from resources.postgres.session import Session
from resources.sql import quote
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
        ownership.refuse_other_project(session, project.catalog)
        yield from _migrate_warehouse(project, session, consent)
        apply_grants(session, project.catalog)
        ownership.claim(session, project.catalog)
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
        run = partial(_execute, project, session, migration)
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


def _execute(project: Project, session: Session, migration: Migration) -> None:
    """A table that only a sync makes is made first if the migration names it, as for a view or a grant on it."""
    catalog, named = project.catalog, tables_named(migration.text)
    missing = [t for t in catalog.of_kind(WarehouseTable) if t.name in named and not session.exists(t.relation)]
    made_by_migrations = created_tables(catalog.folder) if missing else ()
    for name in (t.name for t in missing if is_rebuildable(t, catalog) and t.name not in made_by_migrations):
        # Its SELECT may call a function that this migration has yet to make. Then it cannot be what needs the table.
        with suppress(BadSelect), session.savepoint():
            part = replace(catalog, by_name={other: catalog[other] for other in catalog.upstream([name])})
            table = described(part, session).get(name, WarehouseTable)
            session.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(table.layer)}; {create_table(table, session.dialect)}")
    migrations.execute(project.engines.warehouse, session, migration)


def apply_pending_uncommitted(project: Project, session: Session) -> None:
    """Lets this session alone see the warehouse as it will be after `dwh migrate`."""
    ownership.refuse_other_project(session, project.catalog)
    if pending := migrations.pending_in_warehouse(session, project.catalog.folder):
        lock_until_close(session, "turn")
        migrations.open_record(session)
    for migration in pending:
        rebuild_changed(session, effects_of(session, partial(_execute, project, session, migration)))


def mistakes_after_migrations(project: Project, names: Collection[str]) -> list[str]:
    """Tries those tables' SELECTs and rules on no rows, with the functions that the migrations make."""
    with project.engines.warehouse.session() as session:
        apply_pending_uncommitted(project, session)
        try:
            return mistakes_on_no_rows(session, described(project.catalog, session), names)
        except BadSelect as error:
            return [str(error)]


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
    """Describes one way in which a database differs from the table files and that only a migration can mend."""
    with project.engines.warehouse.session() as session:
        catalog = described(project.catalog, session)
        ours = catalog.of_kind(WarehouseTable)
        _, left = divide(list(drift.differences(session, ours)), partial(may_be_replaced, session, catalog))
        laid_out = (table for table in ours if not is_rebuildable(table, catalog))
        for difference in chain(left, layout_drift(catalog.folder, laid_out)):
            return str(difference)
    if tables := [table for table in catalog.of_kind(ClickHouseTable) if not is_rebuildable(table, catalog)]:
        with project.engines.clickhouse.session() as clickhouse:
            for other in clickhouse_drift.differences(clickhouse, tables):
                return f"in ClickHouse {other}"
    return None


def reverted_migrations(project: Project) -> list[str]:
    with project.engines.warehouse.session() as session:
        return migrations.reverted(session, project.catalog.folder)
