"""A project and a home that the last release made keep all that no sync can rebuild, and go on loading."""

import io
import os
import re
import shutil
import subprocess
import sys
import tarfile

import pytest

from dwh_assets.demo import ownership, scenario
from dwh_assets.project import Project
from resources.embedded.postgres import EmbeddedPostgres
from tests.conftest import without_settings
from tests.site import ROOT, Site

RELEASE = "6563bc5"
HISTORY = """\
    /*
    description: Every name that a ticket has had.
    key: [ticket_no]
    surrogate_key: version_sk
    on_delete: keep_history
    columns: {version_sk: bigint, ticket_no: text, passenger_name: text, booked_at: timestamptz}
    */
    SELECT ticket_no, passenger_name, src_created_at_ts AS booked_at FROM stg.tickets
    """
RENAME = "UPDATE bookings.tickets SET passenger_name = %s WHERE ticket_no = %s"
CANCEL = """
DELETE FROM bookings.boarding_passes AS p USING bookings.tickets AS t WHERE p.ticket_no = t.ticket_no AND book_ref = %(ref)s;
DELETE FROM bookings.segments AS s USING bookings.tickets AS t WHERE s.ticket_no = t.ticket_no AND book_ref = %(ref)s;
DELETE FROM bookings.tickets WHERE book_ref = %(ref)s
"""
# One segment's price turns negative. The other gains the amount, so that the booking still adds up.
REFUND = """
UPDATE bookings.segments AS s SET price = s.price + CASE WHEN s.flight_id = r.flight_id THEN -1 ELSE 1 END * (r.price + 1)
FROM (
    SELECT *, count(*) OVER (PARTITION BY ticket_no) AS legs, count(*) OVER (PARTITION BY flight_id, fare_conditions) AS sold
    FROM bookings.segments ORDER BY count(*) OVER (PARTITION BY ticket_no) = 2 DESC, sold DESC, ticket_no, flight_id LIMIT 1
) AS r
WHERE s.ticket_no = r.ticket_no
"""
IN_WAREHOUSE = {
    "history": "SELECT version_sk, ticket_no, passenger_name, booked_at, valid_from, valid_to, ended_by_delete FROM ods.names",
    "closed versions": "SELECT version_sk FROM ods.names WHERE valid_to IS NOT NULL",
    "deleted rows": "SELECT ticket_no, book_ref, passenger_name, load_dttm FROM ods.tickets WHERE deleted_ind",
    "surrogate keys": "SELECT passenger_sk, passenger_id FROM dim.passengers",
    "acceptances": "SELECT table_name, day, check_name, reason, accepted_by, accepted_at FROM dq.acceptances",
    "accepted rows": "SELECT ticket_no, flight_id, price FROM ods.segments WHERE price < 0",
    "feed rows": "SELECT payment_id, paid_at, amount, payer_name, src_file, src_row FROM stg.payments",
    "typed feed rows": "SELECT payment_id, paid_at, amount FROM ods.payments WHERE NOT deleted_ind",
    "snapshot rows": "SELECT date, name FROM ods.holidays WHERE NOT deleted_ind",
}
# A backfill writes messages again, under its own _load_id.
IN_CLICKHOUSE = {
    "lines": "SELECT * EXCEPT _load_id FROM stg.events_raw_dist",
    "events": "SELECT * EXCEPT _load_id FROM ods.event_v",
    "orders": "SELECT * EXCEPT _load_id FROM ods.order_v",
    "rejects": "SELECT * EXCEPT _load_id FROM ods.event_errors_dist",
}


@pytest.fixture
def release(tmp_path):
    """The folder with the released code."""
    archive = shutil.which("git") and subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if not archive or archive.returncode:
        pytest.skip(f"This checkout lacks the released commit {RELEASE}.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "release", filter="data")
    # An editable install of this checkout must not come before it.
    where = [sys.executable, "-P", "-c", "import dwh_assets; print(dwh_assets.__file__)"]
    found = subprocess.check_output(where, env=os.environ | {"PYTHONPATH": str(tmp_path / "release")}, text=True)
    assert found.startswith(str(tmp_path))
    return tmp_path / "release"


@pytest.fixture
def released_home(tmp_path, monkeypatch, release):
    """The airline with a history table, loaded by the released code. The feeds' files have since been removed."""
    without_settings(monkeypatch)
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    server, site = EmbeddedPostgres(folder / ".dwh"), Site(folder, "", "")

    def released(*arguments, status=0):
        return site.dwh(*arguments, status=status, PYTHONPATH=str(release))

    try:
        released("init", "--example")
        site.write("ods.names", HISTORY)
        released("migrate")
        released("migrate", "--draft", "names")
        released("demo", "--days", 4, "--bookings-per-day", 10)
        site.source_dsn, site.warehouse_dsn = server.dsn("demo"), server.dsn("warehouse")
        [(first, _), *_, (_, last)] = site.source("SELECT ticket_no, book_ref FROM bookings.tickets ORDER BY 1")
        site.source(RENAME, "Second Name", first)
        site.source(CANCEL + "; UPDATE bookings.bookings SET total_amount = 0 WHERE book_ref = %(ref)s", ref=last)
        site.source(REFUND)
        released("sync", status=1)
        released("accept", "ods.segments", "--reason", "A refund")
        released("sync")
        shutil.rmtree(folder / ".dwh/landing")
        server.stop()
        yield site
    finally:
        server.stop()
        shutil.rmtree(folder / ".dwh/postgres", ignore_errors=True)


def kept(site):
    project = Project.open()
    site.warehouse_dsn = project.settings.warehouse_dsn()
    found = {what: set(site.rows(select)) for what, select in IN_WAREHOUSE.items()}
    with project.engines.clickhouse.session() as clickhouse:
        return found | {what: set(map(repr, clickhouse.rows(select))) for what, select in IN_CLICKHOUSE.items()}


@pytest.mark.servers
def test_a_released_home_opens_whole_and_goes_on_loading(released_home):
    site = released_home
    assert "sql/fact/flights.sql: delete `follows`" in site.dwh("sync", status=2).stderr
    for path in site.folder.glob("sql/*/*.sql"):
        path.write_text(re.sub(r"(?m)^follows:\n(  .*\n)*", "", path.read_text()))
    before = kept(site)
    assert [what for what, rows in before.items() if not rows] == []

    assert "--draft" not in site.dwh("migrate").stdout
    assert kept(site) == before
    assert site.value("SELECT lower('ÉVORA')") == "évora"
    site.dwh("sync")
    assert kept(site) == before
    settings = Project.open().settings
    site.dwh("backfill", settings.first_day(), settings.today())
    assert kept(site) == before
    site.dwh("check")

    [(ticket,)] = site.source("SELECT min(ticket_no) FROM bookings.tickets")
    site.source(RENAME, "Third Name", ticket)
    scenario.advance(Project.open(), 1)
    site.dwh("sync")
    site.assert_matches_source()
    names = site.rows(
        "SELECT passenger_name, valid_to IS NULL FROM ods.names WHERE ticket_no = %s ORDER BY valid_from", ticket
    )
    assert names[1:] == [("Second Name", False), ("Third Name", True)]
    after = kept(site)
    assert [what for what in before if not before[what] <= after[what]] == ["history"]
    assert len(before["history"] - after["history"]) == 1
    assert all(len(after[what]) > len(before[what]) for what in ("feed rows", "events", "surrogate keys"))

    project = Project.open()
    with project.engines.warehouse.session() as session:
        own = set(ownership.not_of_the_demo(project, session))
    assert {one for one in own if "names" not in one} == {"a day released by dwh accept"}
