"""Ctrl-C ends a command at once, even inside a statement, and leaves no half of its work."""

import signal

import pytest

from tests.waiting import wait_for

SLEEPING = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND state = 'active' AND query LIKE '%pg_sleep%'"
SLOW = "CREATE TABLE half (n integer); SELECT pg_sleep(600)"


@pytest.mark.parametrize("arguments", [["migrate"], ["query", "--write", SLOW]], ids=["migrate", "query"])
def test_a_long_statement_is_cancelled_and_undone(site, arguments):
    (site.folder / "sql/migrations/greenplum").mkdir(parents=True)
    (site.folder / "sql/migrations/greenplum/0001_slow.sql").write_text(SLOW)
    process = site.start(*arguments)
    wait_for(lambda: process.poll() is not None or site.value(SLEEPING))
    process.send_signal(signal.SIGINT)
    _, stderr = process.communicate(timeout=120)
    assert (process.returncode, stderr.partition(".")[0]) == (130, "Interrupted")
    assert site.value("SELECT to_regclass('half') IS NULL")
    assert site.value(SLEEPING) == 0
