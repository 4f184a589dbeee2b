"""Times a history file of payments into stg and ods, then a day's file: python benchmarks/csv_feed.py [ROWS]."""

import os
import resource
import sys
import tempfile
import time
import uuid
from datetime import date, datetime, timedelta
from pathlib import Path

from dwh_assets.loading.request import Request
from dwh_assets.loading.run.scheduler import Scheduler
from dwh_assets.loading.run.turn import take_turn
from dwh_assets.project import Project
from dwh_assets.upkeep.migrate import migrate_project

FIRST_DAY, DAYS = date(2025, 1, 1), 365
# One for each payment, which is checked against them.
BOOKINGS = """
INSERT INTO ods.bookings (book_ref, deleted_ind) SELECT to_hex(n), false FROM generate_series(0, %s) AS n;
CREATE UNIQUE INDEX ON ods.bookings (book_ref);
ANALYZE ods.bookings
"""


def write_payments(path: Path, numbers: range, per_day: int) -> None:
    start = datetime.combine(FIRST_DAY, datetime.min.time())
    with path.open("w") as file:
        file.write("payment_id,book_ref,paid_at,amount,payer_name\n")
        for n in numbers:
            paid_at = start + timedelta(seconds=n * 86400 // per_day)
            file.write(f'P{n:09},{n:x},{paid_at},{n % 90000}.{n % 100:02},"Payer, No {n % 50021}"\n')
    os.utime(path, (time.time() - 2,) * 2)


def cpu_seconds(project: Project) -> tuple[float, float]:
    """Of this process, and of the server's sessions that have ended. The second is known on Linux only."""
    time.sleep(0.5)
    pid = next(project.settings.home.rglob("postmaster.pid")).read_text().split()[0]
    stat = Path(f"/proc/{pid}/stat")
    ticks = stat.read_text().split()[15:17] if stat.exists() else ["nan"]
    return time.process_time(), sum(map(float, ticks)) / os.sysconf("SC_CLK_TCK")


def load(project: Project, label: str, name: str, rows: int) -> None:
    before, started = cpu_seconds(project), time.monotonic()
    request = Request(str(uuid.uuid4()), frozenset({name}))
    with take_turn(project.catalog, project.engines) as turn, Scheduler(turn, request) as batch:
        inserted = batch.outcome(name).change.inserted
    seconds = time.monotonic() - started
    assert inserted == rows, f"{name} has {inserted} new rows, not {rows}"
    own, server = (now - then for now, then in zip(cpu_seconds(project), before, strict=True))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
    print(f"{label:8} {name} {rows:>10,} rows {seconds:6.1f} s; CPU {own:.1f} + {server:.1f} s; peak {peak:.0f} MB")


def main(rows: int) -> None:
    per_day = max(1, rows // DAYS)
    with tempfile.TemporaryDirectory() as folder:
        for name in [name for name in os.environ if name.startswith("DWH_")]:
            del os.environ[name]
        os.environ.update(DWH_PROJECT=folder, DWH_START_DATE=str(FIRST_DAY))
        project = Project.open()
        drops = project.settings.landing_dir / "payments"
        try:
            list(migrate_project(project))
            drops.mkdir(parents=True)
            with project.engines.warehouse.session() as session:
                session.execute(BOOKINGS, [rows + per_day])
                session.commit()
            for label, numbers in {"history": range(rows), "a day": range(rows, rows + per_day)}.items():
                write_payments(drops / f"{label}.csv", numbers, per_day)
                for name in ("stg.payments", "ods.payments"):
                    load(project, label, name, len(numbers))
        finally:
            project.settings.embedded.stop()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2_000_000)
