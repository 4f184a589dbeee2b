"""`dwh dev` as a person uses it. Starting it takes a while, so this is one story."""

import os
import re
import shutil
import signal
import socket
from contextlib import closing, contextmanager, suppress
from datetime import timedelta

import pytest
from playwright.sync_api import expect, sync_playwright

from resources.settings import Settings
from tests.site import run_sql
from tests.waiting import wait_for

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
PATIENCE_MS = 300_000

pytestmark = [pytest.mark.servers, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")]


@contextmanager
def dev(site):
    with closing(socket.create_server(("127.0.0.1", 0))) as free:
        port = free.getsockname()[1]
    process = site.start("dev", "--port", port)
    try:
        url = f"http://127.0.0.1:{port}"
        assert any(url in line for line in process.stdout), process.stderr.read()
        yield url
        os.killpg(process.pid, signal.SIGINT)
        # The pipes close when the last of its processes has ended.
        _, stderr = process.communicate(timeout=120)
        # A run that a sensor has just launched may still be importing Dagster, and Python then reports the signal.
        crashes = stderr.count("Traceback") - stderr.splitlines().count("KeyboardInterrupt")
        assert (process.returncode, crashes) == (0, 0), stderr
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def browser_page():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE) as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(PATIENCE_MS)
        yield page


def statuses(site, tag):
    """Of the runs that have the tag, once they have all ended."""
    query = "SELECT status FROM runs JOIN run_tags USING (run_id) WHERE key || '=' || value LIKE %s"

    def ended():
        found = [status for (status,) in run_sql(Settings.load().embedded.dsn("dagster"), query, tag)]
        return set(found) <= {"SUCCESS", "FAILURE", "CANCELED"} and found

    return wait_for(ended)


def test_a_click_a_backfill_the_sensor_and_the_checks(demo):
    days = [Settings.load().first_day() + timedelta(n) for n in range(4)]
    with dev(demo) as url, browser_page() as page:
        assert "already running" in demo.dwh("dev", status=2).stderr
        # No table reads this one, so its repair gives the sensor nothing to do.
        demo.rows("UPDATE dm.booking_lead_time SET tickets_sold = 0")

        def repaired():
            return [
                day
                for (day,) in demo.rows("SELECT DISTINCT book_date FROM dm.booking_lead_time WHERE tickets_sold > 0")
            ]

        page.goto(f"{url}/assets/dm/booking_lead_time?view=partitions&partition={days[0]}")
        page.get_by_role("button", name="Materialize").click()
        page.get_by_role("button", name="Launch 1 run").click()
        assert statuses(demo, f"dagster/partition={days[0]}") == ["SUCCESS"]
        assert repaired() == days[:1]

        page.goto(f"{url}/assets/dm/booking_lead_time?view=partitions&partition={days[0]}")
        page.get_by_role("button", name="Materialize").click()
        chosen = page.get_by_role("dialog").get_by_role("textbox").first
        chosen.fill(f"[{days[1]}...{days[3]}]")
        chosen.press("Enter")
        page.get_by_role("dialog").get_by_text("3 partitions", exact=True).wait_for()
        page.get_by_role("dialog").get_by_role("button", name="Launch").click()
        assert statuses(demo, f"dagster/asset_partition_range_start={days[1]}") == ["SUCCESS"]
        assert sorted(repaired()) == days

        # The last day is still damaged, which the checks find when they run alone.
        page.get_by_role("tab", name="Checks").click()
        page.get_by_role("button", name="Execute all").click()
        failed = page.get_by_text(re.compile(r"^Failed$")).first
        wait_for(lambda: demo.rows("SELECT 1 FROM dq.results WHERE mode = 'audit' AND status = 'failed'"))
        assert statuses(demo, "dwh/check_failed=%") == ["FAILURE"]
        page.goto(f"{url}/assets/dm/booking_lead_time?view=checks&checkDetail=matches_select")
        expect(failed).to_be_visible(timeout=PATIENCE_MS)
        expect(page.get_by_text("Succeeded").first).to_be_visible(timeout=PATIENCE_MS)
        demo.run("dm.booking_lead_time", days=[days[3] + timedelta(1)])

        demo.dwh("demo", "--advance", 1)
        wait_for(lambda: demo.rows("SELECT 1 FROM fact.flight_sales WHERE book_date > %s", days[3] + timedelta(1)))
        assert set(statuses(demo, "dagster/sensor_name=source_changes")) == {"SUCCESS"}
        demo.assert_matches_source()
        page.goto(f"{url}/assets/fact/flight_sales?view=checks")
        expect(page.get_by_text("Succeeded").first).to_be_visible(timeout=PATIENCE_MS)
        expect(failed).to_have_count(0)
