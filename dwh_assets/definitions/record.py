"""Records the loads of a command as a Dagster run."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg2

from dwh_assets.definitions.build import job_for
from dwh_assets.definitions.keys import key_of
from dwh_assets.definitions.partitions import last_partition
from dwh_assets.loading.run.scheduler import Scheduler
from resources.dagster import home as dagster_home
from resources.dagster_internals import open_instance
from resources.postgres.session import StatementError


def record(scheduler: Scheduler) -> bool:
    """Returns when the run has ended, and tells whether it succeeded."""
    last, tags = last_partition(scheduler.turn.catalog, scheduler.turn.engines.settings), {}
    # A backfill may reach further into the future than the partitions do.
    if days := [day for day in scheduler.request.days if day <= last]:
        tags = {
            "dagster/asset_partition_range_start": str(min(days)),
            "dagster/asset_partition_range_end": str(max(days)),
        }
    config = {
        "resources": {"loader": {"config": {"settings": dict(scheduler.request.settings)}}},
        # The command prints what happens itself.
        "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
    }
    home = dagster_home.prepare(scheduler.turn.engines.settings)
    with _storage_explained(), open_instance(home) as instance:
        job = job_for(scheduler)
        # The selection is on record so that a re-execution from the UI loads these tables and no others.
        selection = [key_of(table) for table in scheduler.request.tables] or None
        result = job.execute_in_process(
            config,
            instance,
            raise_on_error=False,
            asset_selection=selection,
            run_id=scheduler.request.run_id,
            tags=tags,
        )
        return result.success


@contextmanager
def _storage_explained() -> Iterator[None]:
    """Dagster and SQLAlchemy each wrap the driver's error in their own."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, psycopg2.Error):
            cause = cause.__cause__
        if not isinstance(cause, psycopg2.Error):
            raise
        raise StatementError("Dagster's storage", cause) from None
