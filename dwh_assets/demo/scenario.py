"""The demo in a home: its source, and an empty warehouse for it. It touches only the embedded servers."""

from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from dwh_assets.demo import messages, payments, source
from dwh_assets.project import Project
from dwh_assets.upkeep.migrate import migrate_project
from resources.errors import UsageError
from resources.settings import DemoNote, Settings
from resources.sql import quote
from resources.warehouse import lock_until_close

SOURCE = "bookings"
_FILES = (payments, messages)


def refuse_own_databases(project: Project) -> None:
    settings = project.settings
    engines = {
        "GREENPLUM": settings.greenplum_dsn,
        "CLICKHOUSE": settings.clickhouse_dsn,
        "DAGSTER": settings.dagster_dsn,
    }
    if configured := [f"DWH_{name}_DSN" for name, dsn in engines.items() if dsn]:
        raise UsageError(f"The demo never writes to a database of yours. Unset {' and '.join(configured)} first.")
    _refuse_own_source(project)


def create(project: Project, days: int, bookings_per_day: int) -> None:
    refuse_own_databases(project)
    settings, dsn = project.settings, source_dsn(project)
    _empty_warehouse(project)
    source.create(dsn, days=days, bookings_per_day=bookings_per_day, last_day=settings.today())
    _leave_note(settings, dsn)
    for files in _FILES:
        files.reset(project)
        files.deliver(project, dsn, days)
    list(migrate_project(project))


def advance(project: Project, days: int) -> date:
    dsn = source_dsn(project)
    last_day = source.advance(dsn, days)
    for files in _FILES:
        files.deliver(project, dsn, days)
    return last_day


def source_dsn(project: Project) -> str:
    _refuse_own_source(project)
    return project.settings.embedded.dsn("demo")


def _refuse_own_source(project: Project) -> None:
    if SOURCE not in project.catalog.sources:
        raise UsageError("The demo needs the airline's tables. Run it in a folder outside this project.")
    if SOURCE in project.settings.source_dsns:
        raise UsageError(f"The demo has a source of its own. Unset DWH_{SOURCE.upper()}_DSN first.")


def _empty_warehouse(project: Project) -> None:
    """Only of an earlier demo."""
    with project.engines.warehouse.session() as session:
        lock_until_close(session, "turn")
        if not session.exists("meta.facts"):
            return
        if session.rows("SELECT 1 FROM meta.facts WHERE name = 'own_source'"):
            raise UsageError(
                f"The warehouse in {project.settings.home} has been loaded from a source of yours, "
                "and the demo would replace it. Set DWH_HOME to another folder."
            )
        layers = {"meta", "dq", "changes", *(table.layer for table in project.catalog)}
        session.execute(f"DROP SCHEMA IF EXISTS {', '.join(map(quote, layers))} CASCADE")
        session.commit()


def _leave_note(settings: Settings, dsn: str) -> None:
    state = source.state(dsn)
    assert state
    # The source's days are those of UTC.
    first = datetime.combine(state.first_day, time(), ZoneInfo("UTC")).astimezone(ZoneInfo(settings.timezone))
    path = DemoNote.path(settings.home)
    draft = path.with_suffix(".draft")
    draft.write_text(DemoNote(source=SOURCE, first_day=first.date()).model_dump_json())
    draft.replace(path)
