"""What keeps the shards and replicas of a cluster alike."""

import pytest

from resources.clickhouse.cluster import refuse_other_cluster
from resources.clickhouse.session import ClickHouse, ClickHouseError
from resources.errors import UsageError
from resources.settings import Settings
from tests.clickhouse.conftest import emulated
from tests.clickhouse.feeds import MESSAGES

pytestmark = emulated


def test_nothing_is_written_without_the_cluster_or_with_another(sharded, monkeypatch):
    sharded.land("events/a.jsonl", ["oops"] * 9)
    sharded.site.sync(MESSAGES)
    sharded.land("events/b.jsonl", ["oops"] * 5)
    for cluster in ("", "other", "default"):
        with monkeypatch.context() as patch:
            patch.setenv("DWH_CLICKHOUSE_CLUSTER", cluster)
            for command in (lambda: sharded.site.sync(MESSAGES), sharded.site.migrate):
                with pytest.raises(UsageError, match="Set DWH_CLICKHOUSE_CLUSTER=two"):
                    command()
    assert sharded.column("SELECT count() FROM stg.events_raw_dist") == [9]
    sharded.site.sync(MESSAGES)
    assert sharded.summary() == {(0, "event", "not_an_object"): 14}


def test_a_host_that_missed_a_migration_gets_the_tables_path_in_keeper(sharded):
    with sharded.project.engines.clickhouse.session() as session:
        session.execute("DROP TABLE ods__2.event_rep SYNC")
        session.truncate("meta.migrations_rep")
    sharded.site.migrate()
    first = sharded.column("SELECT toString(uuid) FROM system.tables WHERE database = 'ods' AND name = 'event_rep'")
    assert sharded.column("SELECT comment FROM system.tables WHERE database = 'ods__2' AND name = 'event_rep'") == first


def test_the_emulation_refuses_what_a_server_would(cluster):
    with cluster.session() as session:
        session.end_others("nothing has this label")
        with pytest.raises(ClickHouseError, match=r"KILL|kill"), session.speaking() as client:
            client.command("KILL QUERY ON CLUSTER 'two' WHERE query_id = 'none'", settings={"kill_throw_if_noop": 1})
        for statement, cause in {
            "CREATE DATABASE IF NOT EXISTS ungranted ON CLUSTER 'two'": "Not enough privileges",
            "SYSTEM SYNC REPLICA ON CLUSTER 'two' ods.none_rep LIGHTWEIGHT": "ods",
            "TRUNCATE ON CLUSTER 'two' TABLE ods.none_rep": "Syntax error",
        }.items():
            with pytest.raises(ClickHouseError) as raised:
                session.execute(statement)
            assert cause in raised.value.cause


def test_clickhouse_cloud_is_refused_by_name(cluster):
    with cluster.session({"cloud_mode": "1"}) as session, pytest.raises(UsageError, match="Cloud"):
        refuse_other_cluster(session, "meta.migrations_dist")


@pytest.fixture
def cluster(tmp_path, monkeypatch, cluster_settings):
    for name, value in {"DWH_PROJECT": str(tmp_path), **cluster_settings}.items():
        monkeypatch.setenv(name, value)
    return ClickHouse(Settings.load())
