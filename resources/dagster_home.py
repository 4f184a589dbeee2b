"""Dagster's instance folder in the home, and the environment of the processes that use it."""

import os
from pathlib import Path

import yaml

from resources.settings import Settings

_STORAGE = {"module": "resources.dagster_internals"}
INSTANCE = {
    "run_storage": {**_STORAGE, "class": "RunStorage"},
    "event_log_storage": {**_STORAGE, "class": "EventLogStorage"},
    "schedule_storage": {**_STORAGE, "class": "ScheduleStorage"},
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # Steps log through Dagster, so there is no standard output worth two more processes a run.
    "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"},
    "run_queue": {"dequeue_interval_seconds": 1},
    "freshness": {"enabled": True},
    "retention": {"sensor": {"purge_after_days": {"skipped": 7, "failure": 30, "success": 90}}},
}


def prepare(settings: Settings) -> Path:
    """Writes dagster.yaml unless there is one: what a user changes in it stays."""
    folder = settings.home / "dagster"
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if not (folder / "dagster.yaml").exists():
        draft = folder / f"dagster.yaml.{os.getpid()}"
        draft.write_text(yaml.safe_dump(INSTANCE, sort_keys=False))
        draft.replace(folder / "dagster.yaml")
    return folder


def environment(settings: Settings) -> dict[str, str]:
    """For Dagster's own processes, which start in other folders."""
    return {
        "DAGSTER_HOME": str(prepare(settings)),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        # A sensor that surveys a large source takes longer than Dagster's minute.
        "DAGSTER_SENSOR_GRPC_TIMEOUT_SECONDS": "1800",
        "DWH_PROJECT": str(settings.project),
        "DWH_ENV": settings.env,
    }
