"""Takes event lines from a file to checked tables, and compares that with a bare INSERT of a clean file.

    python benchmarks/messages.py [--lines N]

Each side runs in a process of its own, on embedded engines in a temporary home, and is timed once they are open.
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from dwh_assets.loading.batch import Batch
from dwh_assets.loading.load import Request
from dwh_assets.loading.turn import take_turn
from dwh_assets.project import Project
from dwh_assets.schema.apply import migrate_project
from resources.clickhouse_sql import listed, literal
from resources.settings import Settings

SPOILED_ONE_IN = 1000
EVENTS = """
INSERT INTO FUNCTION file({path}, JSONEachRow)
SELECT
    cityHash64(number) AS event_id,
    cityHash64(number % 50000, 1) AS client_id,
    if({spoiled}, 'yesterday', formatDateTime(toDateTime(1741000000 + intDiv(number, 20)), '%FT%TZ')) AS event_time,
    ['view', 'search', 'purchase'][number % 3 + 1] AS event_type,
    'https://airline.example/flights/' || toString(event_id % 9000) AS url,
    'https://search.example/?q=' || toString(event_id % 700) AS referer,
    'newsletter' AS utm_source, 'email' AS utm_medium, 'spring' AS utm_campaign,
    if(number % 9 = 0, hex(number), NULL) AS order_id
FROM numbers({lines})
SETTINGS output_format_json_escape_forward_slashes = 0, output_format_json_quote_64bit_integers = 0
"""
Cost = tuple[float, float, float]


def generate(home: Path, lines: int) -> None:
    project = Project.open()
    list(migrate_project(project))
    (home / "landing/events").mkdir(parents=True)
    files = {"clean.jsonl": "false", "landing/events/events.jsonl": f"number % {SPOILED_ONE_IN} = 0"}
    with project.engines.clickhouse.session() as session:
        for name, spoiled in files.items():
            session.execute(EVENTS.format(path=literal(home / name), spoiled=spoiled, lines=lines))
            with (home / name).open() as file:
                os.fsync(file.fileno())
            os.utime(home / name, (0, 0))


def measure(work: Callable[[], object]) -> Cost:
    """Seconds, CPU seconds and the process's peak memory in MB."""
    started, cpu = time.monotonic(), time.process_time()
    work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.monotonic() - started, time.process_time() - cpu, peak


def bare(home: Path, lines: int) -> Cost:
    project = Project.open()
    columns = project.catalog["ods.event"].header.columns
    structure = ", ".join(f"{name} {column.type}" for name, column in columns.items())
    rows = f"file({literal(home / 'clean.jsonl')}, JSONEachRow, {literal(structure)})"
    with project.engines.clickhouse.session() as session:
        session.execute(f"CREATE TABLE ods.bare ({structure}) ENGINE = MergeTree ORDER BY event_id")
        cost = measure(lambda: session.execute(f"INSERT INTO ods.bare SELECT {listed(columns)} FROM {rows}"))
        assert session.value("SELECT count() FROM ods.bare") == lines
        session.execute("DROP TABLE ods.bare SYNC")
    return cost


def pipeline(home: Path, lines: int) -> Cost:
    project = Project.open()
    tables = frozenset(project.catalog.upstream(["dm.dq_errors_daily"]))

    def load() -> None:
        with (
            take_turn(project.catalog, project.engines) as turn,
            Batch(turn, Request(str(uuid.uuid4()), tables)) as run,
        ):
            assert not any(run.outcome(name).failures for name in tables)

    with project.engines.clickhouse.session() as session:
        cost = measure(load)
        rejects = len(range(0, lines, SPOILED_ONE_IN))
        assert session.value("SELECT count() FROM ods.event_v") == lines - rejects
        assert session.value("SELECT sum(error_rows) FROM dm.dq_errors_daily_v") == rejects
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=2_000_000)
    lines = parser.parse_args().lines
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        for name in [name for name in os.environ if name.startswith("DWH_")]:
            del os.environ[name]
        os.environ |= {"DWH_PROJECT": folder, "DWH_HOME": folder, "DWH_START_DATE": "2025-01-01"}
        try:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
                _, base, ours = (pool.submit(step, home, lines).result() for step in (generate, bare, pipeline))
        finally:
            Settings.load().embedded.stop()
        print(f"{lines:,} lines, {(home / 'clean.jsonl').stat().st_size / 1e6:,.0f} MB")
    for name, (seconds, cpu, peak) in (("bare INSERT", base), ("checked tables", ours)):
        print(f"{name:<15}{seconds:7.1f} s {cpu:7.1f} CPU s {lines / seconds:11,.0f} lines/s {peak:7,.0f} MB")
    print(f"{'ratio':<15}{ours[0] / base[0]:7.1f}   {ours[1] / base[1]:7.1f}")


if __name__ == "__main__":
    main()
