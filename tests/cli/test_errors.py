"""A wrong call or setting gives one clear message, and changes nothing."""

import os
import socket

import psycopg2.extensions
import pytest

from tests import shop


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


def test_each_mistake_has_one_message_without_a_password(site, closed_port):
    shop.create(site)
    down = f"postgresql://me:hunter2@127.0.0.1:{closed_port}/db"
    for arguments, environment, status, said in [
        (["sync"], {"DWH_SHOP_DSN": down}, 1, "Cannot connect to source shop (DWH_SHOP_DSN)"),
        (["sync"], {"DWH_GREENPLUM_DSN": down}, 1, "Cannot connect to the warehouse (DWH_GREENPLUM_DSN)"),
        (["sync"], {"DWH_DAGSTER_DSN": down}, 1, "Cannot connect to Dagster's storage (DWH_DAGSTER_DSN)"),
        (["sync"], {"DWH_SHOP_DSN": down.replace("hunter2", "a@hunter2")}, 2, "percent-encode"),
        (["sync"], {"DWH_SHOP_DSN": down.replace("hunter2", "hunter2/x")}, 2, "percent-encode"),
        (["sync"], {"DWH_SHOP_DSN": ""}, 2, "DWH_SHOP_DSN is not set"),
        (["sync"], {"DWH_TIMEZONE": "Mars/Olympus"}, 2, "unknown time zone 'Mars/Olympus'"),
        (["sync"], {"DWH_START_DATE": ""}, 2, "DWH_START_DATE is not set"),
        (["sync"], {"DWH_START_DATE": "yesterday"}, 2, "DWH_START_DATE: "),
        (["sync"], {"DWH_TIMEZONE": "", "DWH_TIME_ZONE": "Asia/Tokyo"}, 2, "Did you mean DWH_TIMEZONE?"),
        (["sync"], {"DWH_GREENPLUM_DSN": "", "DWH_GREENPLUM_DNS": down}, 2, "Did you mean DWH_GREENPLUM_DSN?"),
        (["sync", "--select", "dm.dialy"], {}, 2, "Did you mean dm.daily?"),
        (["sync", "--set", "work_mem"], {}, 2, "needs a name and a value"),
        (["sync", "--set", "work_mem=lots"], {}, 2, '--set work_mem=lots: invalid value for parameter "work_mem"'),
        (["sync", "--set", "timezone=Asia/Tokyo"], {}, 2, "loads keep timezone fixed"),
        (["query", "SELECT '\udcff'"], {}, 1, "UTF-8"),
        (["backfill", "2025-03-05", "2025-03-04"], {}, 2, "The range is reversed"),
        (["backfill", "2024-03-05", "2025-03-04"], {}, 2, "run from 2025-03-03"),
        (["demo"], {}, 2, "never writes to a database of yours"),
        (["demo", "--advance", "1", "--days", "3"], {}, 2, "make a new demo"),
    ]:
        stderr = site.dwh(*arguments, status=status, **environment).stderr
        assert said in stderr
        assert len(stderr.splitlines()) == 1
        assert "hunter2" not in stderr
    assert site.value("SELECT count(*) FROM meta.tables") == 0


def test_control_characters_in_a_key_do_not_reach_the_terminal(site):
    site.source("CREATE TABLE notes AS SELECT 'a' || chr(27) || '[2J' AS id")
    notes = "source: shop\nkey: [id]\ncolumns: {id: text}\nchecks: {short: length(id) < 2}\n*/ SELECT id FROM notes"
    site.define(stg__notes=shop.table_file(notes))
    assert r"a\x1b[2J" in site.dwh("sync", status=1).stderr
    assert r"a\x1b[2J" in site.dwh("status").stdout


def test_a_storage_that_cannot_be_written_is_named(site):
    shop.create(site)
    options = "-c default_transaction_read_only=on"
    read_only = psycopg2.extensions.make_dsn(os.environ["DWH_DAGSTER_DSN"], options=options)
    assert "Dagster's storage: cannot execute" in site.dwh("sync", status=1, DWH_DAGSTER_DSN=read_only).stderr
    site.dwh("sync")
    shop.assert_right(site)
