"""Takes event lines from a file to checked tables, and compares that with a bare INSERT of a clean file.

    python benchmarks/messages.py [--lines N] [--input KIND] [--history N]

Each side runs in a process of its own, on embedded engines in a temporary home, and is timed once they are open.
The bare INSERT reads one plain, clean file, whatever the input of the other side.
"""

import argparse
import gzip
import multiprocessing
import os
import resource
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from datetime import date
from itertools import islice
from pathlib import Path

from dwh_assets.loading.request import Request
from dwh_assets.loading.run.scheduler import Scheduler
from dwh_assets.loading.run.turn import take_turn
from dwh_assets.project import Project
from dwh_assets.upkeep.migrate import migrate_project
from resources.clickhouse.sql import listed, literal
from resources.settings import Settings

INPUTS = {
    "plain": "one file, in which 1 line in 1,000 is rejected",
    "gzip": "that file, gzipped",
    "small-files": "that file, cut into files of 500 lines",
    "second-file": "that file, once another as long has been loaded",
    "rejects": "1 line in 20 is rejected",
    "unknown-key": "every line has a key that is not declared",
}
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
    {more}
FROM numbers({first}, {lines})
SETTINGS output_format_json_escape_forward_slashes = 0, output_format_json_quote_64bit_integers = 0
"""
SUMMARY = "dm.dq_errors_daily"
Cost = tuple[float, float, float]


def spoiled_one_in(kind: str) -> int:
    return 20 if kind == "rejects" else 1000


def write(path: Path, lines: int, spoiled: str = "false", first: int = 0, more: str = "") -> Path:
    with Project.open().engines.clickhouse.session() as session:
        session.execute(EVENTS.format(path=literal(path), spoiled=spoiled, first=first, lines=lines, more=more))
    return path


def prepare(home: Path, lines: int) -> None:
    list(migrate_project(Project.open()))
    write(home / "clean.jsonl", lines)
    os.sync()


def land(home: Path, lines: int, kind: str, history: int) -> None:
    project, landing = Project.open(), home / "landing/events"
    landing.mkdir(parents=True)
    if history:
        write(landing / "earlier.jsonl", history, first=lines)
        load(project, frozenset(project.catalog.upstream([SUMMARY])))
    more = ", 'web' AS channel" if kind == "unknown-key" else ""
    path = write(landing / "events.jsonl", lines, f"number % {spoiled_one_in(kind)} = 0", more=more)
    with path.open("rb") as content:
        if kind == "gzip":
            path.unlink()
            with gzip.open(landing / "events.jsonl.gz", "wb", compresslevel=4) as packed:
                shutil.copyfileobj(content, packed)
        elif kind == "small-files":
            path.unlink()
            for first in range(0, lines, 500):
                (landing / f"{first}.jsonl").write_bytes(b"".join(islice(content, 500)))
    for landed in set(landing.iterdir()) - {landing / "earlier.jsonl"}:
        os.utime(landed, (0, 0))
    os.sync()


def load(project: Project, tables: frozenset[str], *days: date) -> None:
    request = Request(str(uuid.uuid4()), tables, frozenset(days))
    with take_turn(project.catalog, project.engines) as turn, Scheduler(turn, request) as run:
        assert not any(run.outcome(name).failures for name in tables)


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


def pipeline(lines: int, kind: str, history: int) -> Cost:
    project = Project.open()
    tables = frozenset(project.catalog.upstream([SUMMARY]))
    with project.engines.clickhouse.session() as session:
        cost = measure(lambda: load(project, tables))
        rejects = len(range(0, lines, spoiled_one_in(kind)))
        assert session.value("SELECT count() FROM ods.event_v") == history + lines - rejects
        assert session.value("SELECT sum(error_rows) FROM dm.dq_errors_daily_v") == rejects
    return cost


@contextmanager
def temporary_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        for name in [name for name in os.environ if name.startswith("DWH_")]:
            del os.environ[name]
        os.environ |= {"DWH_PROJECT": folder, "DWH_HOME": folder, "DWH_START_DATE": "2025-01-01"}
        try:
            yield Path(folder)
        finally:
            Settings.load().embedded.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=2_000_000)
    parser.add_argument("--input", choices=INPUTS, default="plain")
    parser.add_argument("--history", type=int, default=0, help="lines to load beforehand")
    options = parser.parse_args()
    lines, kind = options.lines, options.input
    history = options.history or lines * (kind == "second-file")
    with (
        temporary_home() as home,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        pool.submit(prepare, home, lines).result()
        # First, so that it shares the cores with no merge that an earlier load has left.
        base = pool.submit(bare, home, lines).result()
        pool.submit(land, home, lines, kind, history).result()
        ours = pool.submit(pipeline, lines, kind, history).result()
        print(f"{lines:,} lines, {(home / 'clean.jsonl').stat().st_size / 1e6:,.0f} MB: {INPUTS[kind]}")
    if history:
        print(f"{history:,} lines were loaded before")
    for name, (seconds, cpu, peak) in (("bare INSERT", base), ("checked tables", ours)):
        print(f"{name:<15}{seconds:7.1f} s {cpu:7.1f} CPU s {lines / seconds:11,.0f} lines/s {peak:7,.0f} MB")
    print(f"{'ratio':<15}{ours[0] / base[0]:7.2f}   {ours[1] / base[1]:7.2f}")


if __name__ == "__main__":
    main()
