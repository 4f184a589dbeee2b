"""The demo's CSV feeds: a payment for each booking, and the public holidays."""

import gzip
import os
import time
from datetime import timedelta
from pathlib import Path

from dwh_assets.demo import source
from dwh_assets.project import Project
from resources.files.landing import QUIET_SECONDS
from resources.postgres.session import Session
from resources.sql import Statements

SQL = Statements(__file__)
_PREFIX = "demo_"
# Matches the names that the demo gives its files in a feed's folder.
NAMES = rf"{_PREFIX}(history|\d{{4}}-\d\d-\d\d|\d{{4}}_\d{{4}})\.(csv|csv\.gz|ctl)"


def deliver(project: Project, source_dsn: str, days: int) -> None:
    """Writes the files for the source's last `days` days: a new source's past as one history file, then one a day."""
    state, landing = source.state(source_dsn), project.settings.landing_dir
    assert state
    first, end = state.last_day - timedelta(days - 1), state.last_day + timedelta(1)
    with source.connected(source_dsn) as session:
        if first == state.first_day < state.last_day:
            _write(session, SQL.payments(first, state.last_day), landing / "payments", "history", packed=True)
            first = state.last_day
        for day in (first + timedelta(n) for n in range((end - first).days)):
            _write(session, SQL.payments(day, day + timedelta(1)), landing / "payments", str(day))
        name = f"{state.first_day.year}_{state.last_day.year}"
        if not (landing / f"holidays/{_PREFIX}{name}.csv").exists():
            _write(session, SQL.holidays(state.first_day.year, state.last_day.year), landing / "holidays", name)


def _write(session: Session, select: str, folder: Path, name: str, packed: bool = False) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = folder / f".{_PREFIX}{name}"
    with (
        gzip.open(unfinished, "wb", compresslevel=1) if packed else unfinished.open("wb") as file,
        session.cursor() as cursor,
    ):
        cursor.copy_expert(f"COPY ({select}) TO STDOUT CSV HEADER", file)
        control = folder / f"{_PREFIX}{name}.ctl"
        control.write_text(f"{cursor.rowcount}\n")
    for path in (control, unfinished):
        # The file is complete, so a load need not wait to see whether it grows.
        os.utime(path, (time.time() - QUIET_SECONDS,) * 2)
    unfinished.rename(folder / f"{_PREFIX}{name}.csv{'.gz' * packed}")
