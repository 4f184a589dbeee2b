"""A home with a demo source, and whole commands timed in it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import psycopg2

from dwh_assets.demo import source
from resources.embedded.postgres import EmbeddedPostgres
from resources.settings import DemoNote

MARTS = ("sales_report", "airport_traffic", "route_performance", "monthly_overview", "passenger_loyalty")
SELECT_MARTS = [f"--select=+dm.{mart}" for mart in MARTS]
DWH = [sys.executable, "-m", "dwh_assets.cli"]


@dataclass(frozen=True)
class Timing:
    seconds: float
    # Of the largest process that the command started. The database's are not among them.
    peak_mb: float


def timed(command: list[str], **options: Any) -> Timing:
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        if status:
            sys.exit(f"{' '.join(command)} failed:\n{output.read()}")
    return Timing(seconds, usage.ru_maxrss / 1024)


@dataclass(frozen=True)
class Home:
    folder: Path

    @property
    def server(self) -> EmbeddedPostgres:
        return EmbeddedPostgres(self.folder / ".dwh")

    @property
    def environment(self) -> dict[str, str]:
        return {name: value for name, value in os.environ.items() if not name.startswith("DWH_")}

    def sql(self, database: str, statement: str) -> list[tuple[Any, ...]]:
        with closing(psycopg2.connect(self.server.dsn(database))) as connection, connection.cursor() as cursor:
            connection.autocommit = True
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def dwh(self, *arguments: str) -> Timing:
        return timed([*DWH, *arguments], cwd=self.folder, env=self.environment)

    def advance(self) -> date:
        return source.advance(self.server.dsn("demo"))

    def settle(self) -> None:
        """Does what the server would do between two daily loads, so that no timing pays for the one before."""
        for (database,) in self.sql("postgres", "SELECT datname FROM pg_database WHERE NOT datistemplate"):
            self.sql(database, "VACUUM")
        self.sql("postgres", "CHECKPOINT")


@contextmanager
def demo_home(days: int, bookings_per_day: int) -> Iterator[Home]:
    """Migrated, and not loaded. Its source ends some days ago, so that further days are closed ones."""
    with tempfile.TemporaryDirectory(prefix="dwh-bench-") as folder:
        home, last_day = Home(Path(folder)), date.today() - timedelta(20)
        try:
            source.create(home.server.dsn("demo"), days=days, bookings_per_day=bookings_per_day, last_day=last_day)
            note = DemoNote(source="bookings", first_day=last_day - timedelta(days - 1))
            DemoNote.path(home.folder / ".dwh").write_text(note.model_dump_json())
            home.dwh("migrate")
            yield home
        finally:
            home.server.stop()
