"""The warehouse's functions and views, and the tables that other tools load, are inputs."""

import pytest

from dwh_assets.project import Project
from resources.errors import DwhError, UsageError
from tests.definitions.shop import sensor_on
from tests.waiting import wait_for

PRICED = "key: [id]\ncolumns: {id: integer, x: numeric}\n*/ SELECT id, %s AS x FROM ods.orders WHERE id <= 2"
RATE = "CREATE OR REPLACE FUNCTION rate() RETURNS integer LANGUAGE sql AS 'SELECT %s';"
WITH_RATE = """
CREATE SCHEMA util;
CREATE FUNCTION util."Gross"(net integer) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE factor integer := rate();  -- not EXECUTE, and not now()
BEGIN RETURN net * factor; END $$;
"""
RATES = "external: true\nkey: [id]\ncolumns: {id: integer, rate: integer, note: text}\n*/"
JOINED = (
    "key: [id]\ncolumns: {id: integer, x: integer}\n*/ SELECT id, rate AS x FROM ods.orders JOIN crm.rates USING (id)"
)


def xs(site, table="dm.priced"):
    return [x for (x,) in site.rows(f"SELECT x FROM {table} ORDER BY id")]


def migrate(site, sql):
    folder = site.folder / "sql/migrations/greenplum"
    (folder / f"{len(list(folder.iterdir())) + 1:04}_objects.sql").write_text(sql)
    site.migrate()


def test_a_table_is_due_when_a_function_that_it_reaches_is_replaced(site, add):
    migrate(site, RATE % 2 + WITH_RATE)
    add(dm__priced=PRICED % 'util."Gross"(id)')
    site.sync()
    assert (xs(site), site.due()) == ([2, 4], set())
    migrate(site, RATE % 2)
    assert site.due() == set()
    migrate(site, RATE % 3)
    assert [r.status for r in site.run("dm.priced", audit=True)["dm.priced"].results] == ["due"]
    assert site.due() == {"dm.priced"}
    site.sync()
    assert (xs(site), site.due()) == ([3, 6], set())


def test_a_table_follows_the_tables_that_its_function_reads_and_is_loaded_after_them(site, add):
    site.rows("CREATE TABLE fees AS SELECT 1 AS fee")
    add(dm__total="key: [n]\ncolumns: {n: integer}\n*/ SELECT sum(revenue)::integer AS n FROM dm.daily")
    migrate(site, RATE % "(SELECT n FROM dm.total) + (SELECT fee FROM fees)")
    add(
        dm__priced="key: [id]\non_delete: keep_history\ncolumns: {id: integer, x: integer}\n*/ SELECT 1 AS id, rate() AS x"
    )
    total = site.source("SELECT sum(price) FROM items")[0][0]
    site.sync()
    assert (xs(site), site.due()) == ([total + 1], set())
    site.source("UPDATE items SET price = price + 5 WHERE order_id = 1 AND line = 1")
    site.sync()
    site.rows("UPDATE fees SET fee = 100")
    site.sync()
    assert (sorted(xs(site)), site.due()) == ([total + 1, total + 6, total + 105], set())


@pytest.mark.parametrize(
    "body",
    [
        "DECLARE n integer; BEGIN EXECUTE 'SELECT 1' INTO n; RETURN n; END",
        "BEGIN RETURN random()::integer; END",
        "BEGIN RETURN (SELECT count(*) FROM pg_class); END",
        "BEGIN RETURN (SELECT count(*) FROM dm.priced); END",
    ],
)
def test_a_function_whose_result_cannot_be_followed_is_volatile(site, add, body):
    site.rows(f"CREATE FUNCTION f() RETURNS integer LANGUAGE plpgsql STABLE AS $$ {body} $$")
    add(dm__priced="key: [id]\ncolumns: {id: integer, x: integer}\n*/ SELECT 1 AS id, f() AS x")
    site.sync()
    assert list(site.sync()) == ["dm.priced"]


def test_a_replaced_step_of_an_aggregate_is_a_change(site, add):
    step = "CREATE OR REPLACE FUNCTION step(integer, integer) RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT %s';"
    site.rows(step % "$1 + $2" + "CREATE AGGREGATE fold(integer) (sfunc = step, stype = integer, initcond = 1)")
    add(
        dm__priced="key: [id]\ncolumns: {id: integer, x: integer}\n*/ SELECT 1 AS id, fold(id) AS x FROM ods.orders WHERE id < 5"
    )
    site.sync()
    assert (xs(site), site.due()) == ([11], set())
    site.rows(step % "$1 * $2")
    site.sync()
    assert xs(site) == [24]


def test_a_view_that_a_migration_creates_needs_no_file(site, add):
    view = "CREATE OR REPLACE VIEW public.big AS SELECT id, quantity * rate() + %s AS x FROM ods.orders WHERE id <= 2;"
    migrate(site, RATE % 2 + view % 0)
    add(dm__priced="key: [id]\ncolumns: {id: integer, x: integer}\n*/ SELECT id, x FROM public.big")
    site.sync()
    assert (xs(site), site.due()) == ([2, 2], set())
    site.source("UPDATE orders SET quantity = '5' WHERE id = 1")
    site.sync()
    assert xs(site) == [10, 2]
    for change, expected in ((view % 1, [11, 3]), (RATE % 3, [16, 4])):
        migrate(site, change)
        site.sync()
        assert (xs(site), site.due()) == (expected, set())
    with pytest.raises(UsageError, match=r"it reads public\.bag, which has no table file.*external: true"):
        add(dm__priced="key: [id]\ncolumns: {id: integer}\n*/ SELECT id FROM public.bag")


@pytest.mark.parametrize(
    ("select", "is_masked"),
    [
        ("SELECT who AS x FROM public.buyers", True),
        ("SELECT buyer(1) AS x", True),
        ("SELECT customer AS x FROM public.everything", True),
        ("SELECT x FROM public.amounts", False),
    ],
)
def test_a_personal_value_stays_masked_behind_a_view_or_a_function(site, select, is_masked):
    (site.folder / "sql/migrations/greenplum/0100_objects.sql").write_text("""
        CREATE VIEW public.amounts AS SELECT quantity * 2 AS x FROM ods.orders;
        CREATE VIEW public.everything AS SELECT o.* FROM ods.orders AS o;
        CREATE VIEW public.buyers AS SELECT id, upper(customer) AS who FROM "ods"."orders";
        CREATE FUNCTION buyer(n integer) RETURNS text LANGUAGE plpgsql AS $$
        DECLARE one text; BEGIN SELECT who INTO one FROM public.buyers WHERE id = n; RETURN one; END $$""")
    site.write("dm.first", select)
    site.write("dm.second", "SELECT x || '' AS y FROM dm.first")
    catalog = Project.open().catalog
    assert ("y" in catalog.personal(catalog["dm.second"])) == is_masked


@pytest.fixture
def rates(site):
    site.rows("CREATE SCHEMA crm; CREATE TABLE crm.rates (id integer, rate integer, note varchar(5), more json)")
    site.rows("INSERT INTO crm.rates VALUES (1, 10), (2, 20)")


@pytest.mark.parametrize("file", [RATES, "external: true\n*/"])
def test_an_external_table_is_due_when_its_rows_change(site, add, rates, file):
    add(crm__rates=file, dm__priced=JOINED)
    site.sync()
    assert (xs(site), site.due()) == ([10, 20], set())
    site.rows("UPDATE crm.rates SET rate = rate")
    assert site.due() == set()
    site.rows("UPDATE crm.rates SET rate = 30 - rate")
    assert [r.status for r in site.run("dm.priced", audit=True)["dm.priced"].results] == ["due"]
    site.sync()
    assert (xs(site), site.due()) == ([20, 10], set())
    site.source("DELETE FROM items WHERE order_id = 2; DELETE FROM orders WHERE id = 2")
    site.sync()
    assert xs(site) == [20]
    assert site.rows("SELECT count(*) FROM pg_indexes WHERE schemaname = 'crm'") == [(0,)]
    assert "Nothing to draft" in site.dwh("migrate", "--draft", "none").stdout


def test_an_external_table_whose_file_is_deleted_is_left_in_peace(site, add, rates):
    add(crm__rates=RATES)
    assert "crm.rates" in site.dwh("sync").stdout
    (site.folder / "sql/crm/rates.sql").unlink()
    assert site.dwh("sync").stderr == ""
    site.dwh("drop", "crm.rates", status=2)
    assert site.value("SELECT count(*) FROM crm.rates") == 2


def test_an_external_table_must_be_as_its_file_says(site, add, rates):
    add(crm__rates=RATES, dm__priced=JOINED)
    site.sync()
    site.rows("INSERT INTO crm.rates VALUES (2, 21)")
    assert "unique_key" in site.run("crm.rates", audit=True)["crm.rates"].failures[0]
    site.rows("ALTER TABLE crm.rates ALTER rate TYPE numeric")
    with pytest.raises(DwhError, match=r"its column rate is numeric, and crm/rates\.sql says integer"):
        site.sync()
    site.rows("DROP TABLE crm.rates")
    with pytest.raises(DwhError, match=r"crm\.rates: the warehouse has no such table"):
        site.sync()
    assert xs(site) == [10, 20]


def test_the_sensor_scans_an_external_table_only_after_a_write(site, add, rates, monkeypatch):
    add(crm__rates=RATES, dm__priced=JOINED)
    site.sync()
    with sensor_on(site) as dagster:
        wait_for(lambda: dagster.tick() == "The sources show no writes.")
        site.rows("UPDATE crm.rates SET rate = 11 WHERE id = 1")
        wait_for(lambda: dagster.tick() == ["crm.rates", "dm.priced"])
        assert dagster.follow().success
        assert xs(site) == [11, 20]
        wait_for(lambda: dagster.tick() == "The sources show no writes.")
        site.rows("SET track_counts = off; UPDATE crm.rates SET rate = 12 WHERE id = 1")
        assert dagster.tick() == "The sources show no writes."
        dagster.cursor = None
        assert dagster.tick() == ["crm.rates", "dm.priced"]
