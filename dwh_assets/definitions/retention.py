"""The nightly job that removes old samples, consumed change records, and old runs and ticks."""

import time
from dataclasses import asdict

import dagster as dg
from pydantic import Field

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.definitions.keys import key_of
from dwh_assets.definitions.mirror import Mirror
from dwh_assets.definitions.runs import OURS_TAG
from dwh_assets.loading.run.turn import take_turn
from dwh_assets.upkeep.retention import prune
from resources.dagster.history import HELD_DAYS_JOB, History
from resources.dagster.resources import engine_resources, injected_engines
from resources.dagster_internals import purge_ticks
from resources.errors import DwhError
from resources.settings import Settings

_SECONDS_A_DAY = 86_400


class Retention(dg.Config):
    sample_days: int = Field(default=30, ge=1, description="How long a past finding keeps its sample rows.")
    run_days: int = Field(default=90, ge=1, description="How long the warehouse's runs and their logs are kept.")
    tick_days: int = Field(default=90, ge=1, description="How long the ticks of sensors and schedules are kept.")


def _is_ours(run: dg.DagsterRun) -> bool:
    return OURS_TAG in run.tags or run.job_name in ("retention", HELD_DAYS_JOB)


def retention_definitions(catalog: Catalog, settings: Settings) -> dg.Definitions:
    @dg.op(required_resource_keys=set(engine_resources(catalog.sources)))
    def prune_records(context: dg.OpExecutionContext, config: Retention) -> None:
        purge_ticks(context.instance, before=time.time() - config.tick_days * _SECONDS_A_DAY)
        try:
            with take_turn(catalog, injected_engines(context.resources, catalog.sources)) as turn:
                history, before = History(context.instance), time.time() - config.run_days * _SECONDS_A_DAY
                runs = history.prune([key_of(table.name) for table in catalog], before, _is_ours)
                # A day that is still held needs another failed run, once the one that held it is gone.
                Mirror(history, turn).catch_up(catalog.by_name)
                context.add_output_metadata({**asdict(prune(turn, config.sample_days)), "runs": runs})
        except DwhError as error:
            raise dg.Failure(str(error)) from None

    @dg.job(description="Removes old samples, consumed change records, and old runs and ticks.")
    def retention() -> None:
        prune_records()

    nightly = dg.ScheduleDefinition(
        name="nightly_retention",
        job_name=retention.name,
        cron_schedule="30 4 * * *",
        execution_timezone=settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    return dg.Definitions(jobs=[retention], schedules=[nightly])
