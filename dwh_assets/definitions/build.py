"""All the definitions of a project."""

from collections.abc import Collection
from typing import Any

import dagster as dg

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.definitions.alerts import alert_definitions
from dwh_assets.definitions.assets import asset_of, without_maturity_warnings
from dwh_assets.definitions.keys import key_of
from dwh_assets.definitions.loader import loader_resource
from dwh_assets.definitions.partitions import daily_partitions
from dwh_assets.definitions.report import report_definitions
from dwh_assets.definitions.retention import retention_definitions
from dwh_assets.definitions.runs import OURS_TAG
from dwh_assets.definitions.sensors import mirror_sensor, sensors_of
from dwh_assets.loading.run.scheduler import Scheduler
from resources.dagster.resources import engine_resources
from resources.settings import Settings

SYNC, CHECK = "sync", "check"


@without_maturity_warnings()
def definitions(catalog: Catalog, settings: Settings, for_ui: bool = True) -> dg.Definitions:
    partitions, tables = daily_partitions(catalog, settings), catalog.by_name
    jobs = [_job(SYNC, tables), _job(CHECK, tables)]
    if marts := [table.name for table in catalog if table.layer == "dm"]:
        jobs.append(_job("dm_transform", marts))
    nightly = dg.ScheduleDefinition(
        name="nightly_check",
        description="Checks all that is published, and compares it with the live sources.",
        job_name=CHECK,
        cron_schedule="0 3 * * *",
        execution_timezone=settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    loads = dg.Definitions(
        assets=[asset_of(table, catalog, partitions, for_ui) for table in catalog],
        jobs=jobs,
        sensors=[*sensors_of(catalog, SYNC), mirror_sensor(catalog)],
        schedules=[nightly],
        resources={**engine_resources(catalog.sources), "loader": loader_resource(catalog)},
    )
    others = (report_definitions, alert_definitions, retention_definitions)
    return dg.Definitions.merge(loads, *(define(catalog, settings) for define in others))


@without_maturity_warnings()
def job_for(scheduler: Scheduler) -> dg.JobDefinition:
    """The job that records the loads of a command, and no more than that needs."""
    catalog, request = scheduler.turn.catalog, scheduler.request
    partitions, tables = daily_partitions(catalog, scheduler.turn.engines.settings), request.tables or request.audits
    name = SYNC if request.tables else CHECK
    return dg.Definitions(
        assets=[asset_of(catalog[table], catalog, partitions, for_ui=False) for table in sorted(tables)],
        jobs=[_job(name, tables)],
        resources={**engine_resources(catalog.sources), "loader": loader_resource(catalog, scheduler)},
    ).resolve_job_def(name)


def _job(name: str, tables: Collection[str]) -> Any:
    keys = [key_of(table) for table in tables]
    selection: dg.AssetSelection
    if name == CHECK:
        selection, description = dg.AssetSelection.checks_for_assets(*keys), "Checks what is published again."
    else:
        selection, description = dg.AssetSelection.assets(*keys), "Loads what is due, and any chosen days in full."
    return dg.define_asset_job(
        name, selection, description=description, run_tags={OURS_TAG: "true"}, executor_def=dg.in_process_executor
    )
