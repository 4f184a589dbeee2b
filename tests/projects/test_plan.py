from contextlib import closing

import psycopg2

from dwh_assets.loading.run.turn import take_turn
from dwh_assets.project import Project
from tests import shop
from tests.shop import DAY

RECORDS = (
    "SELECT (SELECT count(*) FROM dq.results), (SELECT sum(seq) FROM meta.tables), (SELECT sum(revenue) FROM dm.daily)"
)


def edit(site, name, old, new):
    path = site.folder / "sql" / f"{name.replace('.', '/')}.sql"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_plan_shows_what_would_change_downstream_and_publishes_nothing(loaded_shop):
    site, before = loaded_shop, loaded_shop.rows(RECORDS)
    assert "No table would change." in site.dwh("plan").stdout
    edit(
        site,
        "ods.items",
        "price FROM stg.items",
        "price::numeric + (order_id::int = 5)::int AS price FROM stg.items WHERE order_id::int > 4",
    )
    edit(site, "ods.items", "same_keys_as: stg.items", "")
    edit(site, "ods.orders", "day, customer,", "day, customer || '```' AS customer,")
    edit(site, "dm.daily", "revenue: numeric}", "revenue: {type: numeric(12,3)}, lines: bigint}")
    edit(site, "dm.daily", "AS revenue", "AS revenue, count(*) AS lines")
    project = Project.open()
    with take_turn(project.catalog, project.engines):
        shown = site.dwh("plan", "--keep", "pr7", "--markdown", "plan.md").stdout
    for line in (
        "ods.items: edited",
        "Rows: 0 added, 8 removed, 2 changed, 30 the same.",
        "changed (order_id 5, line 1): price 51.00 -> 52.00",
        "): customer *** -> ***",
        "dm.daily: edited, with another shape",
        "~ revenue: numeric -> numeric(12,3)",
        "+ lines bigint",
        'CREATE TABLE "dm"."daily"',
        "Rows: 0 added, 1 removed, 1 changed, 3 the same.",
        "Changed: revenue in 1.",
        "3 tables would be loaded anew. No SELECT or blocking check fails.",
    ):
        assert line in shown
    assert "| `ods.items` | edited | 0 | 8 | 2 | pass |" in (site.folder / "plan.md").read_text()
    assert site.rows(RECORDS) == before

    planned = site.rows("SELECT day, revenue, lines FROM dm__pr7.daily ORDER BY 1")
    site.sync()
    assert site.rows("SELECT day, revenue, lines FROM dm.daily ORDER BY 1") == planned
    assert "Dropped dm__pr7, ods__pr7." in site.dwh("plan", "--discard", "pr7").stdout


def test_a_plan_fails_where_a_select_or_a_check_would(loaded_shop):
    site = loaded_shop
    edit(site, "ods.items", "price >= 0", "price > 11")
    shown = site.dwh("plan", "--select", "ods.items", status=1).stdout
    assert f"ods.items, {DAY[0]}: 1 row fails price_is_not_negative (order_id 1, line 1)" in shown
    assert "dm.daily" not in shown
    edit(site, "ods.items", "price FROM", "summ(price) AS price FROM")
    shown = site.dwh("plan", status=1).stdout
    assert "function summ(" in shown
    assert "It is not built, because ods.items could not be." in shown
    assert site.days("held") == set()


def test_a_plan_keeps_surrogate_keys_and_draws_none(site):
    columns = "columns: {order_sk: bigint, id: integer, customer: text}"
    shop.loaded(
        site,
        dim__orders=f"key: [id]\nsurrogate_key: order_sk\n{columns}\n*/ SELECT id, customer FROM ods.orders WHERE id > 1",
    )
    drawn = site.rows('SELECT last_value FROM meta."dim.orders"')
    edit(site, "dim.orders", "id > 1", "id > 0")
    with closing(psycopg2.connect(site.warehouse_dsn)) as writer:
        writer.cursor().execute("LOCK dim.orders IN EXCLUSIVE MODE")
        assert "Rows: 1 added, 0 removed, 0 changed, 19 the same." in site.dwh("plan").stdout
    assert site.rows('SELECT last_value FROM meta."dim.orders"') == drawn


def test_a_call_of_an_unknown_function_is_found_without_a_source_or_a_migration(site):
    for name, text in shop.TABLES.items():
        site.write(name.replace("__", "."), shop.table_file(text))
    assert "Every SELECT and rule runs" in site.dwh("plan", "--empty", DWH_SHOP_DSN="").stdout
    edit(site, "dm.daily", "sum(", "summ(")
    edit(site, "ods.items", "price >= 0", "abss(price) >= 0")
    for command in (["plan", "--empty"], ["test"]):
        shown = site.dwh(*command, status=1, DWH_SHOP_DSN="").stdout
        assert "dm/daily.sql: the SELECT cannot run: function summ(numeric) does not exist" in shown
        assert "ods/items.sql: the check price_is_not_negative cannot run" in shown
    assert site.value("SELECT to_regclass('meta.migrations')") is None
    site.define()
    assert "summ(numeric) does not exist" in site.dwh("migrate", status=1).stderr


def test_a_plan_hides_what_was_personal_and_names_a_view_in_the_way(loaded_shop):
    site = loaded_shop
    edit(site, "ods.orders", "day, customer,", "day, 'hidden' AS customer,")
    edit(site, "dm.daily", "revenue", "total")
    site.rows("CREATE VIEW dm.best AS SELECT max(revenue) FROM dm.daily")
    shown = site.dwh("plan", status=1).stdout
    assert "customer *** -> ***" in shown
    assert "A column would go that dm.best uses." in shown


def test_a_source_that_has_moved_on_or_has_another_address_fails_no_plan(loaded_shop):
    site = loaded_shop
    site.rows("INSERT INTO meta.facts VALUES ('database of stg.items', 'another')")
    site.source("INSERT INTO orders VALUES (21, %s, 'c', '1'); INSERT INTO items VALUES (21, 1, 5)", DAY[4])
    edit(site, "stg.items", "FROM items", "FROM items WHERE price > 0")
    assert "Rows: 1 added, 0 removed" in site.dwh("plan", "--select", "stg.items").stdout
