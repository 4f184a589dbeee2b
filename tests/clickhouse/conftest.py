"""`feeds` runs on the embedded engine, and `sharded` on the emulated cluster of two shards.

With DWH_TEST_CLICKHOUSE_DSN, and DWH_TEST_CLUSTER if it is a cluster, `sharded` runs on that server instead.
It must have none of the databases below, and serves one test at a time.
"""

import os
from contextlib import contextmanager

import pytest

from resources import clock
from resources.clickhouse.session import ClickHouse
from resources.settings import Settings
from tests.clickhouse.feeds import Feeds

DATABASES = ("meta", "stg", "ods", "dm", "ads")
emulated = pytest.mark.skipif("DWH_TEST_CLICKHOUSE_DSN" in os.environ, reason="it looks into the emulated shards")


def with_a_clock(site, patch):
    feeds = Feeds(site)
    patch.setattr(clock, "now", lambda: feeds.now)
    return feeds


@contextmanager
def on_the_cluster(site, settings):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        with ClickHouse(Settings.load()).session() as session:
            assert not {name for (name,) in session.rows("SELECT name FROM system.databases")} & set(DATABASES)
            try:
                site.migrate()
                yield with_a_clock(site, patch)
            finally:
                for name in DATABASES:
                    session.execute(f"DROP DATABASE IF EXISTS {name} {session.layout.on_cluster} SYNC")


@pytest.fixture
def feeds(unloaded, monkeypatch):
    return with_a_clock(unloaded, monkeypatch)


@pytest.fixture
def sharded(unloaded, cluster_settings):
    with on_the_cluster(unloaded, cluster_settings) as feeds:
        yield feeds


@pytest.fixture
def sharded_airline(airline, cluster_settings):
    with on_the_cluster(airline, cluster_settings) as feeds:
        yield feeds
