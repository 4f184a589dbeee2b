"""`materialized: view` and `materialized: inline`."""

import uuid

import pytest

from dwh_assets.project import Project
from dwh_assets.upkeep.drop import drop_table
from resources.errors import DwhError, UsageError
from tests import shop

LINES = """
        materialized: %s
        */ WITH orders AS (SELECT * FROM ods.orders)
        SELECT o.id, o.customer, i.price FROM orders AS o JOIN ods.items AS i ON i.order_id = o.id -- a last comment"""
SPENT = """
        key: [buyer]
        columns: {buyer: text, spent: numeric}
        adds_up: {all_is_there: {sums: [spent], to: "SELECT sum(price) AS spent FROM mid.lines"}}
        checks: {has_lines: "SELECT buyer FROM dm.spent WHERE buyer NOT IN (SELECT customer FROM mid.lines)"}
        */ SELECT lines.customer AS buyer, sum(price) AS spent FROM mid.lines GROUP BY 1"""
CHEAP = "materialized: view\nkey: [id]\ncolumns: {id: bigint}\n*/ SELECT %s FROM mid.lines WHERE price < 22"


@pytest.mark.parametrize("kind", ["view", "inline"])
def test_a_reader_follows_the_tables_under_it_row_by_row(site, add, kind):
    add(mid__lines=LINES % kind, dm__spent=SPENT)
    site.sync()
    site.source("DELETE FROM items WHERE order_id = 1; DELETE FROM orders WHERE id = 1")
    assert site.sync()["dm.spent"].change.rows == 1
    expected = "SELECT customer, sum(price) FROM orders JOIN items ON order_id = id GROUP BY 1 ORDER BY 1"
    assert site.rows("SELECT buyer, spent FROM dm.spent ORDER BY 1") == site.source(expected)
    assert site.due() == set()
    assert not any(one.results for one in site.run(audit=True).values())
    assert "ods.items recomputes the rows with the same buyer" in site.dwh("explain", "dm.spent").stdout
    if kind == "view":
        assert site.rows("SELECT customer, sum(price) FROM mid.lines GROUP BY 1 ORDER BY 1") == site.source(expected)
    else:
        assert site.value("SELECT to_regclass('mid.lines')") is None

    add(mid__lines=(LINES % kind).replace("i.price", "0 AS price"))
    site.sync()
    assert site.value("SELECT sum(spent) FROM dm.spent") == 0


def test_a_view_changes_by_a_sync_keeps_its_grants_and_is_checked_by_an_audit(site, add):
    add(mid__lines=LINES % "inline", dm__cheap=CHEAP % "id, price")
    site.sync()
    assert site.rows("SELECT pg_typeof(id)::text, price FROM dm.cheap WHERE id = 2") == [("bigint", 21)]
    assert "unique_key" in site.run("dm.cheap", audit=True)["dm.cheap"].failures[0]
    site.rows("GRANT SELECT ON dm.cheap TO PUBLIC")
    add(dm__cheap=CHEAP % "DISTINCT id")
    site.sync()
    assert site.rows("SELECT * FROM dm.cheap ORDER BY 1") == [(1,), (2,)]
    assert site.value("SELECT has_table_privilege('public', 'dm.cheap', 'SELECT')")
    assert site.run("dm.cheap", audit=True)["dm.cheap"].results == ()
    site.rows("DROP VIEW dm.cheap")
    site.sync()
    assert (site.value("SELECT count(*) FROM dm.cheap"), site.due()) == (2, set())


def test_a_view_of_an_extract_has_its_declared_types_and_its_readers_need_no_header(site, add):
    add(mid__raw="materialized: view\n*/ SELECT * FROM stg.items")
    site.write("dm.dearest", "SELECT order_id % 2 AS odd, max(price) FROM mid.raw GROUP BY 1")
    site.define()
    site.sync()
    expected = site.source("SELECT order_id % 2, max(price) FROM items GROUP BY 1 ORDER BY 1")
    assert site.rows("SELECT odd, max FROM dm.dearest ORDER BY 1") == expected
    assert site.rows("SELECT * FROM mid.raw ORDER BY 1, 2") == site.source("SELECT * FROM items ORDER BY 1, 2")


def test_a_view_follows_a_rebuilt_table_and_becomes_a_table_or_goes_without_a_migration(site):
    def columns():
        found = "SELECT relkind, attname FROM pg_attribute JOIN pg_class AS c ON c.oid = attrelid WHERE attnum > 0"
        return set(site.rows(f"{found} AND attrelid = to_regclass('bi.days')"))

    view = "/* materialized: view */ SELECT * FROM dm.daily"
    site.write("bi.days", view)
    site.sync()
    site.write("dm.daily", "SELECT day, count(*) AS n FROM ods.items GROUP BY day")
    site.sync()
    assert columns() == {("v", "day"), ("v", "n")}
    site.write("bi.days", "SELECT * FROM dm.daily")
    site.sync()
    assert {("r", "day"), ("r", "n")} < columns()
    site.write("bi.days", view)
    drop_table(Project.open(), "bi.days")
    site.sync()
    assert site.value("SELECT sum(n) FROM bi.days") == 40
    (site.folder / "sql/bi/days.sql").unlink()
    drop_table(Project.open(), "bi.days")
    assert columns() == set()


def test_a_drafted_migration_takes_views_out_of_its_way(site, add):
    def migrate():
        site.dwh("migrate", "--draft", uuid.uuid4().hex)
        site.dwh("migrate", "--allow-data-loss")
        site.sync()

    def kinds():
        return dict(site.rows("SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = 'dm'"))

    table, view = (
        shop.TABLES["dm__daily"],
        "materialized: view\n*/ SELECT day, sum(price) AS revenue FROM ods.items GROUP BY 1",
    )
    add(dm__all="materialized: view\n*/ SELECT * FROM ods.items")
    site.sync()
    site.write("dm.daily", shop.table_file(view))
    with pytest.raises(DwhError, match="already has a table or a view of that name"):
        site.sync()
    site.write("ods.items", shop.table_file(shop.TABLES["ods__items"].replace("line: integer", "line: bigint")))
    migrate()
    assert kinds() == {"all": "VIEW", "daily": "VIEW"}
    assert site.rows('SELECT pg_typeof(line)::text, * FROM dm."all" ORDER BY 2, 3')[0] == (
        "bigint",
        1,
        1,
        shop.DAY[0],
        11,
    )
    (site.folder / "sql/dm/all.sql").unlink()
    site.write("dm.daily", shop.table_file(table))
    migrate()
    assert kinds() == {"daily": "BASE TABLE"}
    shop.assert_right(site)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {
                "a__v": "materialized: view\n*/ SELECT 1 AS x FROM a.w",
                "a__w": "materialized: inline\n*/ SELECT x FROM a.v",
            },
            "cycle",
        ),
        ({"a__v": "materialized: view\npartition: day\n*/ SELECT day FROM dm.daily"}, "remove partition"),
        (
            {"a__v": "materialized: view\ncolumns: {day: {type: date, personal: true}}\n*/ SELECT day FROM dm.daily"},
            "comes from",
        ),
        ({"a__v": "materialized: inline\nnot_empty: true\n*/ SELECT day FROM dm.daily"}, "no checks"),
        ({"a__v": "materialized: view\n*/ SELECT gone FROM dm.daily"}, "reads gone, which is not in"),
        ({"a__v": "materialized: view\n*/"}, "SELECT after the header is missing"),
        ({"a__v": "materialized: ephemeral\n*/ SELECT 1 AS x"}, "'view' or 'inline'"),
        ({"a__v": "external: true\n*/ SELECT 1 AS x"}, "has no SELECT"),
    ],
)
def test_a_mistake_is_refused_with_its_file(add, files, message):
    with pytest.raises(UsageError, match=rf"sql/a/v\.sql: .*{message}"):
        add(**files)
