import shutil
import socket

import pytest
from clickhouse_connect.driver.models import SettingDef

from dwh_assets.project import Project
from dwh_assets.upkeep.migrate import migrate_project
from dwh_assets.upkeep.next_migration import clickhouse_steps
from resources.clickhouse import adhoc as clickhouse_adhoc
from resources.clickhouse.session import ClickHouse
from resources.clickhouse.settings import changes
from resources.clickhouse.sql import Layout, literal, statements
from resources.errors import DwhError, UsageError
from resources.settings import Settings
from tests.clickhouse.feeds import DAY, EVENTS, Feeds, event, write_draft
from tests.site import ROOT

PER_DAY = """/*
description: Taps per day.
engine: clickhouse
key: [day]
partition: day
same_days: true
settings: {%s}
adds_up:
  counted: {sums: [taps], to: "SELECT toDate(_load_ts) AS day, 1 AS taps FROM ods.taps"}
checks: {few: taps < 3}
columns: {day: Date, taps: UInt64, rows: String}
*/
SELECT toDate(_load_ts) AS day, count() AS taps, toString(getSetting('max_block_size')) AS rows
FROM ods.taps WHERE id != 9 GROUP BY day"""


@pytest.fixture
def taps(site):
    """A feed of the project's own."""
    Feeds(site).declare_taps("ok: Bool")
    site.write("dm.taps", PER_DAY % "")
    write_draft(site)
    site.migrate()
    return Feeds(site)


def test_the_migrations_match_the_table_files_and_parse_for_a_cluster(feeds):
    assert clickhouse_steps(feeds.project) == []
    script = "\n".join(path.read_text() for path in sorted((ROOT / "sql/migrations/clickhouse").glob("*.sql")))
    ddl = ", ".join(map(literal, statements(Layout("main").render(script))))
    parsed = feeds.column(f"SELECT formatQuerySingleLine(arrayJoin([{ddl}]))")
    assert all(" ON CLUSTER main" in statement for statement in parsed)
    assert all("ENGINE = Replicated" in statement for statement in parsed if "_rep ON CLUSTER" in statement)
    assert feeds.column("SELECT name FROM system.tables WHERE database = 'dm' ORDER BY 1") == [
        f"dq_errors_daily_{suffix}" for suffix in ("dist", "rep", "stage_dist", "stage_rep", "v")
    ]


def test_a_load_refuses_drift_until_the_draft_is_applied(taps):
    site = taps.site
    taps.land("taps/a.jsonl", ['{"id": 1, "ok": true, "x": 0.1}', '{"id": 256, "ok": true}', '{"id": 2, "ok": 1}'])
    site.sync()
    taps.declare_taps("x: Nullable(Float64), ok: Bool")
    with pytest.raises(UsageError, match=r"the column ods\.taps_rep\.x is missing"):
        site.sync()
    assert "DESTROYS" not in write_draft(site)
    with pytest.raises(UsageError, match=r"lacks migration clickhouse/2_drafted\.sql"):
        site.sync()
    site.migrate()
    site.run(days=taps.column("SELECT day FROM dm.taps_v"))
    assert taps.rows("SELECT id, x, ok FROM ods.taps_v") == [(1, 0.1, True)]
    assert taps.column("SELECT field FROM ods.taps_errors_dist ORDER BY line_no") == ["id", "ok"]

    taps.declare_taps("x: Nullable(Int8)")
    text = write_draft(site)
    assert "-- DESTROYS DATA: the column ods.taps_rep.ok" in text
    assert "-- DESTROYS DATA: what Nullable(Int8) cannot hold of ods.taps_rep.x, now Nullable(Float64)" in text
    with pytest.raises(
        UsageError, match=r"3_drafted\.sql would destroy data.*DROP COLUMN IF EXISTS ok.*--allow-data-loss"
    ):
        site.migrate()
    assert taps.rows("SELECT x, ok FROM ods.taps_dist FINAL") == [(0.1, True)]
    list(migrate_project(Project.open(), allow_data_loss=True))
    assert clickhouse_steps(Project.open()) == []


def test_consent_to_lose_data_in_one_engine_does_not_reach_the_other(taps):
    site, folder = taps.site, taps.site.folder / "sql/migrations"
    taps.land("taps/a.jsonl", ['{"id": 1, "ok": true}'])
    site.sync()
    site.rows("CREATE TABLE notes AS SELECT 1 AS id")
    (folder / "greenplum").mkdir()
    (folder / "greenplum/1_drop.sql").write_text("DROP TABLE notes")
    (folder / "clickhouse/2_empty.sql").write_text("TRUNCATE ods.taps_rep")
    with pytest.raises(UsageError, match=r"2_empty\.sql would destroy data"):
        list(migrate_project(Project.open(), allow_data_loss=True))
    assert site.value("SELECT to_regclass('notes') IS NULL")
    assert taps.column("SELECT id FROM ods.taps_v") == [1]


def test_a_written_migration_that_would_destroy_data_is_refused_before_any_of_it_runs(taps):
    taps.land("taps/a.jsonl", ['{"id": 1, "ok": true}'])
    taps.site.sync()
    file = taps.site.folder / "sql/migrations/clickhouse/2_by_hand.sql"
    empty = "CREATE TABLE ods.spare (n Int8) ENGINE = MergeTree ORDER BY n;"
    with ClickHouse(Settings.load()).session():
        for statement in [
            "drop /* gone */ table if exists ods.spare, `ods`.`taps_rep`",
            "DROP DATABASE ods",
            "TRUNCATE ods.taps_rep",
            "TRUNCATE ALL TABLES FROM ods",
            "DELETE FROM ods.taps_rep WHERE id = 1",
            "CREATE OR REPLACE TABLE ods.taps_rep AS ods.spare",
            "ALTER TABLE ods.taps_rep ADD COLUMN n Int8, CLEAR COLUMN ok",
            "ALTER TABLE ods.taps_rep MODIFY COLUMN ok Nullable(Bool), DROP COLUMN ok",
            "ALTER TABLE ods.taps_rep MODIFY COLUMN ok Nullable(Date)",
            "ALTER TABLE ods.taps_rep DELETE WHERE true",
            "ALTER TABLE ods.taps_rep DROP PARTITION ALL",
            "ALTER TABLE ods.taps_rep MODIFY TTL toDate(_load_ts) + 1",
            "CREATE OR REPLACE VIEW ods.taps_rep AS SELECT 1",
            "ALTER TABLE ods.taps_rep MOVE PARTITION tuple() TO TABLE ods.spare",
            "ALTER TABLE ods.taps_rep DETACH PARTITION ALL",
            "ALTER TABLE ods.taps_rep UPDATE ok = false WHERE true",
            "CREATE DATABASE other PARALLEL WITH DROP TABLE ods.taps_rep",
            "EXCHANGE TABLES ods.taps_rep AND ods.spare; DROP TABLE ods.spare",
        ]:
            file.write_text(empty + statement)
            with pytest.raises(UsageError, match="would destroy data"):
                taps.site.migrate()
        assert taps.column("SELECT count() FROM system.tables WHERE name = 'spare'") == [0]
        file.write_text(
            f"{empty} DROP TABLE ods.spare; TRUNCATE ods.taps_errors_rep; DROP VIEW ods.taps_v;"
            " CREATE OR REPLACE VIEW ods.taps_v AS SELECT * FROM ods.taps_rep;"
            " ALTER TABLE ods.taps_rep MODIFY COLUMN IF EXISTS ok Nullable(Bool), ADD COLUMN n Array(Int8) DEFAULT [1, 2],"
            " MODIFY COLUMN id UInt8, COMMENT COLUMN id 'a, DROP COLUMN b'"
        )
        assert len(taps.site.migrate()) == 1
        assert taps.rows("SELECT id, ok FROM ods.taps_rep") == [(1, True)]


def test_a_failed_check_keeps_the_published_day(taps):
    for number, (ids, check) in enumerate([([1], None), ([9], "counted"), ([2, 3], "few")]):
        taps.land(f"taps/{number}.jsonl", [f'{{"id": {n}, "ok": true}}' for n in ids])
        failures = "".join(r.message for r in taps.site.sync()["dm.taps"].results if r.status == "failed")
        assert f"fails {check}" in failures if check else not failures
        assert taps.column("SELECT taps FROM dm.taps_v") == [1]


def test_a_run_overrides_the_settings_of_the_table_file_and_that_those_of_the_project(taps):
    site = taps.site
    taps.land("taps/a.jsonl", ['{"id": 1, "ok": true}'])
    (site.folder / "sql/project.yaml").write_text("clickhouse: {max_block_size: 100}")
    site.sync()
    days, used = taps.column("SELECT day FROM dm.taps_v"), "SELECT rows FROM dm.taps_v"
    assert taps.column(used) == ["100"]
    site.write("dm.taps", PER_DAY % "max_block_size: 200")
    site.sync()
    assert taps.column(used) == ["200"]
    site.run("dm.taps", days=days, settings={"clickhouse.max_block_size": "300", "work_mem": "8MB"})
    assert taps.column(used) == ["300"]
    for name, cause in (("max_bock_size", "has no setting"), ("async_insert", "cannot be changed")):
        with pytest.raises(DwhError, match=cause):
            site.run("dm.taps", days=days, settings={f"clickhouse.{name}": "1"})


def test_an_emptied_clickhouse_is_loaded_anew(feeds):
    feeds.land("events/a.jsonl", [event(1), "oops"])
    feeds.site.sync(EVENTS)
    shutil.rmtree(Settings.load().home / "clickhouse")
    with pytest.raises(UsageError, match="Run dwh migrate"):
        feeds.site.run(EVENTS, days=[DAY])
    feeds.site.migrate()
    feeds.site.sync(EVENTS)
    assert (feeds.events(), len(feeds.rejects())) == ([1], 1)


def test_a_query_waits_its_turn_and_only_reads(feeds):
    server = ClickHouse(Settings.load())
    with server.session():
        query = feeds.site.start(
            "query", "--clickhouse", r"SELECT 'a\t''b\\' AS x, NULL AS y, toDecimal64(1.5, 2) AS z;"
        )
        assert "Waiting" in query.stderr.readline()
    assert query.communicate()[0] == "x,y,z\na\t'b\\,,1.50\n"
    assert list(clickhouse_adhoc.ask(server, "SELECT event_id FROM ods.event_v", write=False)) == [["event_id"]]
    for sql in ("DROP VIEW ods.event_v", "INSERT INTO ods.event_dist (event_id) SELECT 1", "SET readonly = 0"):
        with pytest.raises(UsageError, match="Add --write"):
            clickhouse_adhoc.ask(server, sql, write=False)
    clickhouse_adhoc.ask(server, "INSERT INTO ods.event_dist (event_id) VALUES (4)", write=True)
    assert feeds.events() == [4]


@pytest.mark.parametrize("dsn", ["http://u:secret@127.0.0.1:{}", "http://u:secret/x@127.0.0.1:{}", "u:secret@{}"])
def test_a_bad_dsn_is_reported_without_its_password(dsn, monkeypatch, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DWH_PROJECT", str(tmp_path))
        monkeypatch.setenv("DWH_CLICKHOUSE_DSN", dsn.format(closed.getsockname()[1]))
        with pytest.raises(DwhError, match="DWH_CLICKHOUSE_DSN") as raised, ClickHouse(Settings.load()).session():
            pass
    assert "secret" not in str(raised.value)


def test_a_profile_cannot_switch_a_safeguard_off():
    profile = {
        "distributed_ddl_task_timeout": ("0", 0),
        "distributed_ddl_output_mode": ("never_throw", 0),
        "set_overflow_mode": ("break", 0),
        "max_query_size": ("1000", 1),
        "async_insert": ("0", 1),
    }
    known = {name: SettingDef(name, *state) for name, state in profile.items()}
    assert changes("It", known, {}) == {
        "distributed_ddl_task_timeout": "180",
        "distributed_ddl_output_mode": "throw",
        "set_overflow_mode": "throw",
    }
    with pytest.raises(UsageError, match="does not let this user set async_insert = 0"):
        changes("It", known | {"async_insert": SettingDef("async_insert", "1", 1)}, {})


def test_a_server_that_is_too_old_is_refused(site, monkeypatch):
    monkeypatch.setattr("resources.clickhouse.session._OLDEST_SERVER", "99.1")
    with pytest.raises(UsageError, match=r"is version \d.*Use 99\.1 or later"):
        site.migrate()
