"""A wrong call or setting gives one clear message, and changes nothing."""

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
    stranger = psycopg2.extensions.make_dsn(site.source_dsn, user="stranger", password="hunter2")
    for arguments, environment, status, said in [
        (["sync"], {"DWH_SHOP_DSN": down}, 1, "Cannot connect to source shop (DWH_SHOP_DSN)"),
        (["sync"], {"DWH_SHOP_DSN": stranger}, 1, '"stranger"'),
        (["sync"], {"DWH_GREENPLUM_DSN": down}, 1, "Cannot connect to the warehouse (DWH_GREENPLUM_DSN)"),
        (["sync"], {"DWH_DAGSTER_DSN": down}, 1, "Cannot connect to Dagster's storage (DWH_DAGSTER_DSN)"),
        (["sync"], {"DWH_SHOP_DSN": down.replace("hunter2", "a@hunter2")}, 2, "percent-encode"),
        (["sync"], {"DWH_SHOP_DSN": down.replace("hunter2", "hunter2/x")}, 2, "percent-encode"),
        (["sync"], {"DWH_SHOP_DSN": ""}, 2, "DWH_SHOP_DSN is not set"),
        (["sync"], {"DWH_TIMEZONE": "Mars/Olympus"}, 2, "unknown time zone 'Mars/Olympus'"),
        (["sync"], {"DWH_START_DATE": "2025-03-04"}, 2, "dated 2025-03-03, before DWH_START_DATE (2025-03-04)"),
        (["sync"], {"DWH_START_DATE": ""}, 2, "DWH_START_DATE is not set"),
        (["sync"], {"DWH_START_DATE": "yesterday"}, 2, "DWH_START_DATE: "),
        (["sync", "--select", "dm.dialy"], {}, 2, "Did you mean dm.daily?"),
        (["backfill", "2025-03-05", "2025-03-04"], {}, 2, "The range is reversed"),
        (["backfill", "2024-03-05", "2025-03-04"], {}, 2, "run from 2025-03-03"),
        (["demo"], {}, 2, "never writes to a database of yours"),
    ]:
        stderr = site.dwh(*arguments, status=status, **environment).stderr
        assert said in stderr
        assert len(stderr.splitlines()) == 1
        assert "hunter2" not in stderr
    assert site.value("SELECT count(*) FROM meta.tables") == 0
