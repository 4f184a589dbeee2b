import csv
import io


def test_a_pipe_gets_csv_with_values_as_the_server_prints_them(site):
    printed = site.dwh(
        "query", """SELECT 'a,"b"' || chr(10) AS "t%", 1.50 AS n, ARRAY[1, 2] AS a, 'infinity'::date AS d;"""
    )
    assert list(csv.reader(io.StringIO(printed.stdout))) == [
        ["t%", "n", "a", "d"],
        ['a,"b"\n', "1.50", "{1,2}", "infinity"],
    ]
    assert len(site.dwh("query", "SELECT generate_series(1, 25000)").stdout.splitlines()) == 25_001


def test_in_the_wrong_folder_no_server_is_started(site):
    unset = dict.fromkeys(["DWH_GREENPLUM_DSN", "DWH_START_DATE"], "")
    for engine in ([], ["--clickhouse"]):
        assert "has no project and no demo" in site.dwh("query", *engine, "SELECT 1", status=2, **unset).stderr
    assert list(site.folder.iterdir()) == []


def test_nothing_is_written_without_write(site):
    site.dwh("query", "--write", "CREATE TABLE t AS SELECT 1 AS n")
    for statement in ("DELETE FROM t", "COMMIT; DELETE FROM t", "SELECT 1; COMMIT; DELETE FROM t"):
        assert "--write" in site.dwh("query", statement, status=2).stderr
    assert site.rows("SELECT n FROM t") == [(1,)]
