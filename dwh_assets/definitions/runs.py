"""Which of Dagster's runs are really under way. A killed run stays STARTED until something notices."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from resources.warehouse import Warehouse, is_locked, lock_until_close

# On every run of our jobs.
OURS_TAG = "dwh/run"
# Names the warehouse in which the run holds a lock for as long as it lives.
ALIVE_TAG = "dwh/alive_in"
HELD_TAG = "dwh/check_failed"
ERROR_TAG = "dwh/error"

_STATUS = dg.DagsterRunStatus
_UNFINISHED = [_STATUS.QUEUED, _STATUS.NOT_STARTED, _STATUS.STARTING, _STATUS.STARTED, _STATUS.CANCELING]
_SECONDS_TO_START = 300


def _identity(warehouse: Warehouse) -> str:
    where = [warehouse.options.get(part) for part in ("host", "port", "dbname")]
    return hashlib.sha256(str(where).encode()).hexdigest()[:8]


@contextmanager
def alive(instance: dg.DagsterInstance, run_id: str, warehouse: Warehouse) -> Iterator[None]:
    with warehouse.session() as session:
        lock_until_close(session, run_id)
        instance.add_run_tags(run_id, {ALIVE_TAG: _identity(warehouse)})
        yield
        # Dagster has yet to record the run's end.
        instance.add_run_tags(run_id, {ALIVE_TAG: "", OURS_TAG: "true"})


def fail_dead_runs(instance: dg.DagsterInstance, warehouse: Warehouse) -> list[dg.DagsterRun]:
    """Returns the runs that are under way or about to be."""
    living = []
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run = record.dagster_run
        if run.tags.get(ALIVE_TAG) == _identity(warehouse):
            with warehouse.session() as session:
                is_dead = not is_locked(session, run.run_id)
            latest = instance.get_run_by_id(run.run_id)
            is_dead = is_dead and latest is not None and bool(latest.tags.get(ALIVE_TAG))
        elif OURS_TAG in run.tags and not run.tags.get(ALIVE_TAG):
            idle = time.time() - record.update_timestamp.timestamp()
            is_dead = run.status != _STATUS.QUEUED and idle > _SECONDS_TO_START
        else:
            continue
        if is_dead:
            instance.report_run_failed(run, "Its process is gone. What it had not published was rolled back.")
        else:
            living.append(run)
    return living
