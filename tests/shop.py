"""A small project for tests of the loader: orders, their items, and a mart."""

from datetime import timedelta

from tests.site import FIRST_DAY

DAY = [FIRST_DAY + timedelta(n) for n in range(60)]

SOURCE = """
CREATE TABLE orders (id integer, placed_at timestamptz, customer text, quantity text);
CREATE TABLE items (order_id integer, line integer, price numeric(10,2));
INSERT INTO orders SELECT n, %s::timestamptz + (n - 1) / 4 * interval '1 day' + interval '12 hours', 'c' || n %% 5, '1'
FROM generate_series(1, 20) AS n;
INSERT INTO items SELECT id, line, id * 10 + line FROM orders, generate_series(1, 2) AS line;
"""

TABLES = {
    "stg__orders": """
        source: shop
        key: [id]
        partition: placed_at
        columns: {id: integer, placed_at: timestamptz, customer: {type: text, required: true, personal: true}, quantity: text}
        */ SELECT id, placed_at, customer, quantity FROM orders""",
    "stg__items": """
        source: shop
        key: [order_id, line]
        dated_through: stg.orders
        columns: {order_id: {type: integer, references: stg.orders}, line: integer, price: numeric(10,2)}
        */ SELECT order_id, line, price FROM items""",
    "ods__orders": """
        key: [id]
        partition: day
        on_delete: mark
        same_keys_as: stg.orders
        columns: {id: integer, day: date, customer: text, quantity: integer}
        */ SELECT id, src_date AS day, customer, quantity FROM stg.orders""",
    "ods__items": """
        key: [order_id, line]
        partition: day
        on_delete: mark
        same_keys_as: stg.items
        columns: {order_id: integer, line: integer, day: date, price: {type: numeric(10,2)}}
        checks: {price_is_not_negative: price >= 0}
        */ SELECT order_id, line, src_date AS day, price FROM stg.items""",
    "dm__daily": """
        key: [day]
        partition: day
        columns: {day: date, revenue: numeric}
        */ SELECT day, sum(price) AS revenue FROM ods.items GROUP BY day""",
}


def table_file(text, more=""):
    """`text` is a header without its description, `*/`, and a SELECT. `more` is further lines of the header."""
    lines = (
        line.removeprefix(" " * 8)
        for line in text.replace("price: numeric(10,2)", "price: {type: numeric(10,2)}").splitlines()
    )
    return f"/*\ndescription: A table.\n{more}\n" + "\n".join(lines)


def define(site, **more):
    """`more` gives a table of the shop further header lines, or another table its whole text."""
    files = {name: table_file(text, more.pop(name, "")) for name, text in TABLES.items()}
    site.define(**files, **{name: table_file(text) for name, text in more.items()})


def create(site, **more):
    """Five days of four orders, each with two items. Nothing is loaded."""
    site.source(SOURCE, f"{FIRST_DAY} 00:00+00")
    define(site, **more)
    return site


def loaded(site, **more):
    create(site, **more).sync()
    return site


def assert_right(site):
    dated = "SELECT {} FROM items JOIN orders ON id = order_id {} ORDER BY 1, 2"
    assert site.rows(
        "SELECT order_id, line, day, price FROM ods.items WHERE NOT deleted_ind ORDER BY 1, 2"
    ) == site.source(dated.format("order_id, line, placed_at::date, price", ""))
    assert site.rows("SELECT day, revenue FROM dm.daily ORDER BY 1") == site.source(
        dated.format("placed_at::date, sum(price)", "GROUP BY 1")
    )
    assert site.rows("SELECT count(*) FROM stg.orders") == site.source("SELECT count(*) FROM orders")
    assert site.rows("SELECT table_name, day FROM meta.days WHERE state <> 'loaded' OR revisit") == []
    counted = "SELECT day, row_count FROM meta.days WHERE table_name = 'ods.items' AND row_count <> 0 ORDER BY 1"
    assert site.rows(counted) == site.source(dated.format("placed_at::date, count(*)", "GROUP BY 1"))


def results(site, table, mode="load"):
    """All but the passes, as {(check, day): status}."""
    found = site.rows(
        "SELECT check_name, day, status FROM dq.results WHERE table_name = %s AND mode = %s AND status <> 'passed'",
        table,
        mode,
    )
    return {(check, day): status for check, day, status in found}
