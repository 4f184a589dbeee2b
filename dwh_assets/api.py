"""What a team's own Dagster code may import. Every other module can change between releases."""

from collections.abc import Iterable
from datetime import date
from typing import TYPE_CHECKING

import dagster as dg

from dwh_assets.alerts import alerting, send_alerts
from dwh_assets.catalog.frames import FrameTable
from dwh_assets.definitions.build import definitions
from dwh_assets.definitions.events import log_load
from dwh_assets.definitions.mirror import Mirror
from dwh_assets.loading.request import Request
from dwh_assets.loading.run.scheduler import Scheduler
from dwh_assets.loading.run.turn import take_turn
from dwh_assets.loading.wording import abridged
from dwh_assets.project import Project
from resources.dagster.history import History
from resources.errors import UsageError
from resources.settings import Settings
from resources.warehouse import Warehouse

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["publish", "read", "warehouse_definitions"]


def warehouse_definitions() -> dg.Definitions:
    """The assets, checks, jobs, sensors and schedules of the project that the current folder or DWH_PROJECT is in."""
    project = Project.open()
    return definitions(project.catalog, project.settings)


def read(sql: str, *parameters: object) -> "pd.DataFrame":
    """The rows of a query on the warehouse, in which `%s` stands for each parameter. It only reads."""
    import pandas as pd

    with Warehouse(Settings.load()).session() as session, session.cursor() as cursor:
        cursor.execute("SET TRANSACTION READ ONLY")
        cursor.execute(sql, parameters or None)
        return pd.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description or ()])


def publish(context: dg.AssetExecutionContext, table: str, frame: "pd.DataFrame", days: Iterable[date] = ()) -> None:
    """Stages, checks and publishes the rows as a table whose file has `published_by`. Raises if any are held back.

    They replace an undated table. In a dated one they replace `days` or, without any, the days that they are on.
    """
    project = Project.open()
    name, chosen = project.catalog.named(table), frozenset(date.fromisoformat(str(day)[:10]) for day in days)
    if not isinstance(project.catalog[name], FrameTable):
        raise UsageError(f"{name} takes no DataFrame. Write `published_by: ASSET` in {project.catalog[name].file}.")
    request = Request(context.run.run_id, frozenset({name}), chosen, frames={name: frame})
    with take_turn(project.catalog, project.engines) as turn:
        with alerting(turn, [name], context.log.warning), Scheduler(turn, request) as scheduler:
            scheduler.finish()
        for warning in send_alerts(turn, scheduler.errors()):
            context.log.warning(warning)
        Mirror(History(context.instance), turn).catch_up([name])
        outcome = scheduler.outcome(name)
    log_load(name, outcome, context)
    if refused := [result.message for result in outcome.results if result.status in ("failed", "waiting")]:
        raise dg.Failure("\n".join(abridged(refused)), allow_retries=False)
