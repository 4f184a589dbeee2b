"""A load keeps no source waiting, and no source keeps a load, or another source's tables, waiting."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2
import pytest

from dwh_assets.project import Project
from resources.errors import DwhError
from resources.postgres.source import PostgresSnapshot
from tests import shop
from tests.waiting import wait_for

OURS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'dwh'"
# An order's row waits, in a read that has begun, until a value is drawn from the sequence `gate`.
GATED = """
CREATE SEQUENCE gate;
CREATE FUNCTION gated(id integer) RETURNS boolean LANGUAGE plpgsql COST 1000 AS $$ BEGIN
    WHILE id = %s AND current_query() LIKE %s AND NOT (SELECT is_called FROM gate) LOOP PERFORM pg_sleep(0.05); END LOOP;
    RETURN true;
END $$;
ALTER TABLE orders RENAME TO stored;
CREATE VIEW orders AS SELECT * FROM stored WHERE gated(id)
"""
OPEN_GATE = "SELECT nextval('gate')"
SCAN, COPY = "SELECT count%", "COPY%"


@pytest.fixture
def in_background():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


def test_the_source_is_let_go_before_the_marts_are_built(loaded_shop, in_background):
    site = loaded_shop
    site.source("UPDATE items SET price = price + 1")
    with closing(psycopg2.connect(site.warehouse_dsn)) as blocker:
        blocker.cursor().execute("LOCK dm.daily IN EXCLUSIVE MODE")
        sync = in_background(site.sync)
        wait_for(lambda: site.value("SELECT min(price) FROM ods.items") == 12)
        assert site.source(f"SELECT count(*) {OURS} AND xact_start IS NOT NULL") == [(0,)]
        site.source("SET lock_timeout = '1s'; ALTER TABLE items ADD COLUMN note text")
    sync.result()
    shop.assert_right(site)


@pytest.mark.parametrize("read", [SCAN, COPY])
def test_a_read_gives_way_to_a_writer_and_is_then_repeated(loaded_shop, in_background, read):
    site = loaded_shop
    site.source("UPDATE orders SET customer = 'new';" + GATED, 1, read)
    sync = in_background(site.sync)
    try:
        wait_for(lambda: site.source(f"SELECT 1 {OURS} AND wait_event = 'PgSleep'"))
        site.source("SET lock_timeout = '30s'; ALTER TABLE stored ADD COLUMN note text")
    finally:
        site.source(OPEN_GATE)
    sync.result()
    assert site.rows("SELECT DISTINCT customer FROM ods.orders") == [("new",)]


@pytest.mark.parametrize(
    "change",
    [
        "CREATE TEMP TABLE kept AS TABLE items; TRUNCATE items; INSERT INTO items TABLE kept",
        "CREATE TABLE newer AS TABLE items; DROP TABLE items; ALTER TABLE newer RENAME TO items",
    ],
)
def test_a_table_that_is_replaced_during_a_run_is_not_taken_for_empty(loaded_shop, monkeypatch, change):
    site, total = loaded_shop, PostgresSnapshot.total

    def replace_first(snapshot, query):
        if "items" in query.select:
            site.source(change)
        return total(snapshot, query)

    with monkeypatch.context() as patch:
        patch.setattr(PostgresSnapshot, "total", replace_first)
        with pytest.raises(DwhError, match="items was truncated or replaced during this run"):
            site.sync()
    assert site.sync() == {}
    shop.assert_right(site)


@pytest.mark.parametrize(("row", "read"), [(1, SCAN), (1, COPY), (19_000, COPY)])
def test_a_source_that_stalls_is_given_up(site, monkeypatch, row, read):
    shop.create(site).source(
        "INSERT INTO orders SELECT n, %s, 'c', '1' FROM generate_series(21, 20000) AS n", shop.DAY[0]
    )
    site.source(GATED, row, read)
    monkeypatch.setenv("DWH_SOURCE_TIMEOUT", "2")
    with pytest.raises(DwhError, match=r"source shop .* has sent nothing for 2 s"):
        site.sync()
    assert site.value("SELECT count(*) FROM stg.orders") == 0
    site.source(OPEN_GATE)
    site.sync()
    shop.assert_right(site)


def test_a_source_whose_processes_all_stop_is_given_up(loaded_shop, monkeypatch, in_background):
    site = loaded_shop
    site.source("UPDATE orders SET customer = 'new';" + GATED, 1, COPY)
    monkeypatch.setenv("DWH_SOURCE_TIMEOUT", "3")
    sync = in_background(site.sync)
    wait_for(lambda: site.source(f"SELECT 1 {OURS} AND wait_event = 'PgSleep'"))
    stopped = [process for (process,) in site.source(f"SELECT pid {OURS}")]
    try:
        for process in stopped:
            os.kill(process, signal.SIGSTOP)
        with pytest.raises(DwhError, match="has sent nothing"):
            sync.result(120)
    finally:
        for process in stopped:
            os.kill(process, signal.SIGCONT)


def test_neither_a_timeout_of_the_role_nor_ours_ends_a_scan_that_is_working(loaded_shop, monkeypatch):
    site, [(name,)] = loaded_shop, loaded_shop.source("SELECT current_database()")
    site.source("UPDATE orders SET customer = 'new';" + GATED, 1, SCAN)
    site.source(
        "CREATE OR REPLACE FUNCTION gated(id integer) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN WHILE current_query()"
        " LIKE 'SELECT count%' AND clock_timestamp() < statement_timestamp() + '3s' LOOP END LOOP; RETURN true; END $$;"
        f"ALTER DATABASE {name} SET statement_timeout = '500ms'"
    )
    monkeypatch.setenv("DWH_SOURCE_TIMEOUT", "2")
    site.sync()
    assert site.rows("SELECT DISTINCT customer FROM ods.orders") == [("new",)]


def test_both_ends_of_a_connection_notice_a_dead_host(loaded_shop):
    engines = Project.open().engines
    for server in (engines.warehouse, engines.sources["shop"]):
        with server.session() as session:
            # Over a Unix socket the server shows these as 0, and still records who set them.
            origins = session.rows("SELECT DISTINCT source FROM pg_settings WHERE name LIKE 'tcp_keepalives%'")
            assert origins == [("session",)]
            assert session.connection.get_dsn_parameters()["keepalives_count"] == "6"


def test_a_source_that_is_down_stops_only_its_own_tables(loaded_shop, monkeypatch):
    site = loaded_shop
    site.source("CREATE TABLE rates AS SELECT 1 AS id, 2 AS rate")
    rates = "source: bookings\nkey: [id]\ncolumns: {id: integer, rate: integer}\n*/ SELECT id, rate FROM rates"
    both = "key: [day]\ncolumns: {day: date, amount: numeric}\n*/ SELECT day, revenue * rate::integer AS amount FROM dm.daily, stg.rates"
    shop.define(site, stg__rates=rates, dm__converted=both)
    site.sync()
    monkeypatch.setenv("DWH_BOOKINGS_DSN", psycopg2.extensions.make_dsn(site.source_dsn, dbname="gone"))
    site.source("UPDATE items SET price = 1")
    assert site.dwh("sync", status=1).stderr.count("Cannot connect to source bookings") == 1
    assert site.value("SELECT sum(amount) FROM dm.converted") == 80
    assert site.rows("SELECT table_name FROM meta.errors") == [("stg.rates",)]

    site.source("UPDATE items SET price = 2")
    with pytest.raises(DwhError, match=r"stg\.rates: Cannot connect"):
        site.run(days=shop.DAY[:5])
    shop.assert_right(site)


def test_the_sensors_question_needs_no_function_that_aurora_refuses(loaded_shop, monkeypatch):
    site = loaded_shop
    site.source(
        "CREATE ROLE hosted LOGIN; REVOKE EXECUTE ON FUNCTION pg_last_wal_replay_lsn, pg_control_system FROM PUBLIC"
    )
    monkeypatch.setenv("DWH_SHOP_DSN", f"{site.source_dsn} user=hosted")
    source = Project.open().engines.sources["shop"]
    before = source.activity(["orders"])
    site.source("TRUNCATE orders")
    assert source.activity(["orders"]) != before
    with source.snapshot() as snapshot:
        assert snapshot.columns("items") == ["order_id", "line", "price"]
