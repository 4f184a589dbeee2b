"""Dagster's instance folder in the home, and the environment of the processes that use it."""

import os
from pathlib import Path

from resources.settings import Settings


def prepare(settings: Settings) -> Path:
    """Writes dagster.yaml unless there is one: what a user changes in it stays."""
    folder = settings.home / "dagster"
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if not (folder / "dagster.yaml").exists():
        draft = folder / f"dagster.yaml.{os.getpid()}"
        draft.write_text((Path(__file__).parents[1] / "dagster.yaml").read_text())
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
