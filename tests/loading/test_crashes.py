"""Real processes, real kills."""

import os
import signal
from contextlib import closing, contextmanager

import psycopg2
import pytest

from resources.embedded.postgres import EmbeddedPostgres
from resources.errors import DwhError
from resources.postgres.readers import Reader
from resources.postgres.source import PostgresSnapshot
from tests import shop
from tests.site import Site, run_sql
from tests.waiting import wait_for


@contextmanager
def stalled_at(site, table):
    """Keeps a load from writing to the table, and yields a function that waits until one has got that far."""
    with closing(psycopg2.connect(site.warehouse_dsn)) as connection:
        connection.cursor().execute(f"LOCK {table} IN EXCLUSIVE MODE")
        waiting = f"SELECT count(*) FROM pg_locks WHERE relation = '{table}'::regclass AND NOT granted"
        yield lambda: wait_for(lambda: site.value(waiting))


def runs():
    return [status for (status,) in run_sql(os.environ["DWH_DAGSTER_DSN"], "SELECT status FROM runs ORDER BY id")]


def has_begun_its_steps():
    return runs() == ["STARTED"] and run_sql(
        os.environ["DWH_DAGSTER_DSN"], "SELECT 1 FROM run_tags WHERE key = 'dwh/alive_in'"
    )


def scratch_tables(site):
    return site.rows("SELECT relname FROM pg_class WHERE relpersistence = 't'")


# In the middle of a table's writes, and between those and the record of them.
@pytest.mark.parametrize(
    ("stalled", "killer", "status"),
    [("ods.items", signal.SIGKILL, -9), ("dq.rejects", signal.SIGKILL, -9), ("ods.items", signal.SIGINT, 130)],
)
def test_after_a_kill_nothing_half_done_shows_and_the_next_sync_works(loaded_shop, stalled, killer, status):
    site = loaded_shop
    site.source("UPDATE items SET price = price + 1; DELETE FROM items WHERE order_id = 4")
    before = site.rows("SELECT * FROM ods.items ORDER BY 1, 2")
    with stalled_at(site, stalled) as has_stalled:
        process = site.start("sync")
        has_stalled()
        wait_for(has_begun_its_steps)
        os.killpg(process.pid, killer)
        _, stderr = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in stderr) == (status, False)
    assert site.rows("SELECT * FROM ods.items ORDER BY 1, 2") == before
    site.dwh("sync")
    shop.assert_right(site)
    assert runs()[0] in ("FAILURE", "CANCELED")
    assert runs()[1:] == ["SUCCESS"]
    wait_for(lambda: not scratch_tables(site))


def test_runs_that_overlap_take_turns(loaded_shop):
    site = loaded_shop
    site.source("UPDATE items SET price = price + 1")
    with stalled_at(site, "ods.items") as has_stalled:
        first = site.start("sync")
        has_stalled()
        site.source("UPDATE items SET price = price + 1")
        second = site.start("sync")
        assert "Waiting for its turn" in second.stdout.readline()
    assert [(process.communicate(timeout=120)[1], process.returncode) for process in (first, second)] == [("", 0)] * 2
    shop.assert_right(site)


def test_a_reader_sees_the_last_good_state_while_a_load_is_checked(loaded_shop):
    site = loaded_shop
    site.source("UPDATE items SET price = 0")
    before = site.value("SELECT sum(price::numeric) FROM stg.items")
    with stalled_at(site, "dq.rejects") as has_stalled:
        process = site.start("sync")
        has_stalled()
        assert site.value("SET lock_timeout = '5s'; SELECT sum(price::numeric) FROM stg.items") == before
    assert process.communicate(timeout=120)[1] == ""
    assert site.value("SELECT sum(price::numeric) FROM stg.items") == 0


def test_a_database_that_stops_mid_load_is_named_and_nothing_is_lost(site, monkeypatch, tmp_path):
    server = EmbeddedPostgres(tmp_path / "other")
    site = Site(site.folder, site.source_dsn, server.dsn("warehouse"))
    monkeypatch.setenv("DWH_GREENPLUM_DSN", site.warehouse_dsn)
    try:
        shop.loaded(site).source("UPDATE items SET price = price + 1")
        with stalled_at(site, "ods.items") as has_stalled:
            process = site.start("sync")
            has_stalled()
            server.stop()
            _, stderr = process.communicate(timeout=120)
        assert process.returncode == 1
        assert "ods.items: the warehouse (DWH_GREENPLUM_DSN)" in stderr
        assert "Traceback" not in stderr
        server.dsn("warehouse")
        site.dwh("sync")
        shop.assert_right(site)
    finally:
        server.stop()


@pytest.mark.parametrize("failing_from", [1, 15_000])
def test_an_extract_that_breaks_off_publishes_nothing(site, monkeypatch, failing_from):
    shop.create(site).source(
        "INSERT INTO orders SELECT n, %s, 'c', '1' FROM generate_series(21, 20000) AS n", shop.DAY[0]
    )
    copy = PostgresSnapshot.stream
    monkeypatch.setattr(
        PostgresSnapshot, "stream", lambda self, select: copy(self, f"{select} AND 0 / (id - {failing_from}) = 0")
    )
    with pytest.raises(DwhError, match=r"stg\.orders: source shop .* the extract broke off: division by zero"):
        site.run("stg.orders")
    assert site.value("SELECT count(*) FROM stg.orders") == 0
    monkeypatch.setattr(PostgresSnapshot, "stream", copy)
    site.sync()
    shop.assert_right(site)


def test_ctrl_c_does_not_wait_for_a_source_that_has_yet_to_send_a_row(site):
    sleeps_in_copy = "WHERE (SELECT pg_sleep(CASE WHEN current_query() ~ '^COPY' THEN 600 ELSE 0 END)) IS NOT NULL"
    site.source("CREATE TABLE notes AS SELECT 1 AS id")
    notes = f"source: shop\nkey: [id]\ncolumns: {{id: integer}}\n*/ SELECT id FROM notes {sleeps_in_copy}"
    site.define(stg__notes=shop.table_file(notes))
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
    process = site.start("sync")
    wait_for(lambda: site.source(sleeping) and has_begun_its_steps())
    os.killpg(process.pid, signal.SIGINT)
    _, stderr = process.communicate(timeout=120)
    assert (process.returncode, stderr.partition(".")[0]) == (130, "Interrupted")
    wait_for(lambda: not site.source(sleeping))


def test_an_extract_whose_process_is_killed_publishes_nothing(site, monkeypatch):
    stream = Reader.stream
    with monkeypatch.context() as patch:
        patch.setattr(Reader, "stream", lambda self, *request: (self.cancel(), stream(self, *request))[1])
        with pytest.raises(DwhError, match="the extract broke off: its process was killed"):
            shop.create(site).run("stg.orders")
    assert site.value("SELECT count(*) FROM stg.orders") == 0
    site.sync()
    shop.assert_right(site)
