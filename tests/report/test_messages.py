import os
import socket
import time
from datetime import UTC, datetime

import pytest

from dwh_assets.project import Project
from dwh_assets.report import messages
from dwh_assets.report.content import read_content
from dwh_assets.report.page import render


@pytest.fixture
def rejecting(site):
    """Three lines that are no objects and two that lack keys among the events, and one bad order."""
    site.migrate()
    for feed, text in {"events": "[]\n1\nnonsense\n{}\n{}\n", "orders": "{}\n"}.items():
        file = Project.open().settings.landing_dir / feed / "lines.jsonl"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        os.utime(file, (time.time() - 3600,) * 2)
    site.sync(f"+{messages.SUMMARY}")
    return site


def test_rejects_are_charted_by_day_and_class(rejecting, look_at_report):
    page = look_at_report()
    assert [
        row.split("\t") for row in page.locator("#rejected-files tbody tr").all_inner_texts() if "events" in row
    ] == [
        ["events", "lines.jsonl", "keyset_mismatch", "2", "4", "ods.event_errors"],
        ["events", "lines.jsonl", "not_an_object", "3", "1", "ods.event_errors"],
    ]
    assert "the rows are published" not in page.inner_text("#now")
    bars = page.evaluate("document.getElementById('rejected').data.map(bar => [bar.name, bar.x, bar.y])")
    today = [str(datetime.now(UTC).date())]
    assert bars == [
        ["keyset_mismatch (event)", today, [2]],
        ["keyset_mismatch (order)", today, [1]],
        ["not_an_object (event)", today, [3]],
    ]


def test_the_report_is_written_when_clickhouse_refuses_or_is_silent(rejecting, monkeypatch):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DWH_CLICKHOUSE_DSN", f"http://me:hush-hush@127.0.0.1:{server.getsockname()[1]}")
        page = render(read_content(Project.open()))
        assert "They could not be read. Cannot connect to ClickHouse" in page
        assert "hush-hush" not in page

        server.listen()
        monkeypatch.setattr(messages, "SECONDS_TO_WAIT", 0.2)
        assert "ClickHouse did not answer" in render(read_content(Project.open()))


def test_a_project_without_the_summary_has_no_such_section(shop):
    assert "Rejected messages</h2>" not in render(read_content(Project.open()))


def test_a_database_that_is_down_is_no_error_of_the_tables_that_do_not_need_it(unloaded, monkeypatch):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DWH_CLICKHOUSE_DSN", f"http://127.0.0.1:{server.getsockname()[1]}")
        assert unloaded.start("sync", "-s", "stg.holidays", "-s", "stg.airports", "-s", "stg.events_raw").communicate()
    assert unloaded.rows("SELECT table_name FROM meta.errors") == [("stg.events_raw",)]
