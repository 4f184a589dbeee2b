"""Letters outside ASCII have their cases, in a key column and on the embedded server too."""

import pytest

from dwh_assets.analysis.letters import in_default_collation
from resources.embedded import postgres
from tests.site import run_sql

TOWNS = "source: shop\nkey: [name]\ncolumns: {name: text}\n*/ SELECT name FROM towns"
GROUPS = """
        key: [town]
        columns: {town: text, n: bigint}
        checks: {is_lower: "town = lower(town) AND town ~ '^[[:lower:]]+$'"}
        adds_up: {all_counted: {sums: [n], to: "SELECT lower(name) AS town, 1 AS n FROM stg.towns"}}
        */ WITH t AS (SELECT name FROM stg.towns) SELECT lower(name) AS town, count(*) AS n FROM t GROUP BY lower(name)"""


def test_two_cases_of_a_key_make_one_group_through_every_change(site, add):
    site.source("CREATE TABLE towns AS SELECT unnest(ARRAY['ÉVORA', 'évora', 'Faro']) AS name")
    add(stg__towns=TOWNS, dm__towns=GROUPS)
    assert site.sync()["dm.towns"].notes == ()
    assert set(site.rows("SELECT town, n FROM dm.towns")) == {("évora", 2), ("faro", 1)}
    site.source("INSERT INTO towns VALUES ('Évora'), ('ПСКОВ'), ('Псков'); DELETE FROM towns WHERE name = 'Faro'")
    site.sync()
    assert set(site.rows("SELECT town, n FROM dm.towns")) == {("évora", 3), ("псков", 2)}
    assert site.run("dm.towns", audit=True)["dm.towns"].results == ()


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("upper(trim(lower(name)))", "ÉVORA"),
        ("initcap(name || ' ÁGUA')", "Évora Água"),
        ("name ILIKE 'é' || '%'", True),
        ("name NOT ILIKE ALL(ARRAY['évora'])", False),
        ("name ~* 'é' AND NOT name !~* 'é' AND name ~~* 'é%'", True),
        ("name SIMILAR TO '[[:alpha:]]+'", True),
        (r"regexp_replace(name, '\w', 'x', 'g')", "xxxxx"),
        (r"substring(name FROM '\w+')", "ÉVORA"),
        ("pg_temp.folded(name, 1)", "évora"),
        ("lower(int4range(3, 5))", 3),
        ('lower(name COLLATE "C")', "Évora"),
        ('lower(name) = name COLLATE "C"', False),
    ],
)
def test_each_way_to_read_letters_knows_them(bare_warehouse, expression, value):
    bare_warehouse.execute(
        "CREATE OR REPLACE FUNCTION pg_temp.folded(text, integer) RETURNS text LANGUAGE sql AS 'SELECT lower($1)'"
    )
    select = f"""SELECT {expression} FROM (SELECT 'ÉVORA'::text COLLATE "C" AS name) AS keyed"""
    assert bare_warehouse.value(in_default_collation(select)) == value


def test_a_migration_teaches_an_older_embedded_server_the_letters(tmp_path, monkeypatch):
    server = postgres.EmbeddedPostgres(tmp_path)
    try:
        with monkeypatch.context() as older:
            older.setattr(postgres, "LETTERS", "C")
            dsn = server.dsn("warehouse")
        run_sql(dsn, "CREATE TABLE t AS SELECT 'ÉVORA' AS name; CREATE INDEX ON t (lower(name))")
        found = "SET enable_seqscan = off; SELECT count(*) FROM t WHERE lower(name) = 'évora'"
        assert run_sql(dsn, found) == [(0,)]
        server.learn_letters("warehouse")
        assert run_sql(dsn, found) == [(1,)]
    finally:
        server.stop()


def test_an_extracts_number_can_still_be_matched_as_text(site, add):
    add(dm__teens="*/ SELECT count(*) AS n FROM stg.orders WHERE id ~ '^1.$' AND lower(id) ILIKE '1%'")
    site.sync()
    assert site.value("SELECT n FROM dm.teens") == 10
