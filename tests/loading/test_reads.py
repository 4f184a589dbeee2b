"""One changed row reads only its neighbourhood, whatever the shape of the SELECT, with no index declared."""

import os
from collections import Counter

import pytest

from tests.shop import table_file
from tests.waiting import wait_for

ROWS = int(os.environ.get("DWH_TEST_ROWS", "20000"))
# A day has 100 orders, and a customer about 3.
SOURCE = f"""
CREATE TABLE customers AS SELECT n AS id, 'User' || n || '@Shop' AS email, n / 20 AS town FROM generate_series(1, {ROWS}) AS n;
CREATE TABLE orders AS
SELECT n AS id, 1 + (n * 7919) % ({ROWS} / 3) AS customer_id, '2025-03-03 00:00+00'::timestamptz + n * interval '864 seconds' AS at,
    (n % 90)::numeric(10,2) AS amount, 'code ' || n / 4 AS code
FROM generate_series(1, {ROWS}) AS n;
CREATE TABLE items AS SELECT n AS id, 1 + n / 2 AS order_id, n % 7 AS quantity FROM generate_series(1, {ROWS}) AS n
"""
INPUTS = {
    "customers": "id: integer, email: text, town: integer",
    "orders": "id: integer, customer_id: integer, at: timestamptz, amount: {type: numeric(10,2)}, code: text",
    "items": "id: integer, order_id: integer, quantity: integer",
}
CHANGES = [
    "UPDATE orders SET amount = amount + 1, customer_id = 77, code = 'code 9', at = at + interval '2 days' WHERE id = 500",
    "UPDATE customers SET email = 'New@Shop', town = 3 WHERE id = 77",
    "DELETE FROM items WHERE id = 1000",
]
# The key's columns with their types, and a SELECT of those and of `n`.
SHAPES = {
    "computed_groups": (
        "day: date, email: text",
        """SELECT o.at::date AS day, lower(c.email) AS email, sum(i.quantity) AS n FROM ods.items AS i
        JOIN ods.orders AS o ON o.id = i.order_id JOIN ods.customers AS c ON c.id = o.customer_id GROUP BY 1, 2""",
    ),
    "weeks": ("week: date", "SELECT date_trunc('week', at) AS week, max(amount) AS n FROM ods.orders GROUP BY 1"),
    "optional_group": (
        "town: integer",
        """SELECT c.town, sum(o.amount) AS n FROM ods.orders AS o LEFT JOIN ods.customers AS c ON c.id = o.customer_id
        GROUP BY c.town HAVING count(*) > 1""",
    ),
    "group_with_default": (
        "email: text",
        """SELECT coalesce(c.email, 'none') AS email, count(*) AS n FROM ods.orders AS o
        LEFT JOIN ods.customers AS c ON c.id = o.customer_id GROUP BY 1""",
    ),
    "labelled_days": ("day: text", "SELECT to_char(at, 'YYYY-MM-DD') AS day, count(*) AS n FROM ods.orders GROUP BY 1"),
    "date_parts": (
        "y: integer, m: integer, d: integer",
        """SELECT extract(year FROM at)::int AS y, extract(month FROM at) AS m, date_part('day', at) AS d, count(*) AS n
        FROM ods.orders GROUP BY 1, 2, 3""",
    ),
    "shared_ctes": (
        "id: integer",
        """WITH o AS (SELECT * FROM ods.orders), c AS (SELECT * FROM ods.customers),
        spent AS (SELECT customer_id, sum(amount) AS total FROM o GROUP BY 1),
        bought AS (SELECT customer_id, sum(quantity) AS total FROM ods.items AS i LEFT JOIN o ON o.id = i.order_id GROUP BY 1)
        SELECT c.id, spent.total + bought.total AS n FROM c
        LEFT JOIN spent ON spent.customer_id = c.id LEFT JOIN bought ON bought.customer_id = c.id""",
    ),
    "running_total": (
        "id: integer, customer_id: integer",
        "SELECT id, customer_id, sum(amount) OVER (PARTITION BY customer_id ORDER BY at, id) AS n FROM ods.orders",
    ),
    "hidden_partition": (
        "id: integer",
        "SELECT id, lag(amount) OVER (PARTITION BY customer_id ORDER BY id) AS n FROM ods.orders",
    ),
    "self_join": (
        "id: integer, other: integer",
        "SELECT a.id, b.id AS other, a.amount - b.amount AS n FROM ods.orders AS a, ods.orders AS b WHERE a.code = b.code AND a.id < b.id",
    ),
    "subqueries": (
        "id: integer",
        """SELECT id, (SELECT max(amount) FROM ods.orders AS o WHERE o.customer_id = c.id) AS n FROM ods.customers AS c
        WHERE NOT EXISTS (SELECT 1 FROM ods.orders AS o WHERE o.customer_id = c.id AND amount > 88)
            AND id NOT IN (SELECT customer_id FROM ods.orders GROUP BY 1 HAVING sum(amount) < 9)""",
    ),
    "latest": (
        "id: integer",
        """SELECT c.id, x.amount AS n FROM ods.customers AS c,
        LATERAL (SELECT amount FROM ods.orders AS o WHERE o.customer_id = c.id ORDER BY at DESC, id LIMIT 1) AS x""",
    ),
    "full_join": (
        "order_id: integer",
        """SELECT order_id, coalesce(amount, 0) + coalesce(quantity, 0) AS n FROM (SELECT id AS order_id, amount FROM ods.orders) AS o
        FULL JOIN (SELECT order_id, sum(quantity) AS quantity FROM ods.items GROUP BY 1) AS i USING (order_id)""",
    ),
    "set_operations": (
        "id: integer, kind: text",
        """(SELECT id, 'idle' AS kind, 0 AS n FROM ods.customers EXCEPT SELECT customer_id, 'idle', 0 FROM ods.orders)
        UNION ALL SELECT order_id, 'sold', count(*) FROM ods.items GROUP BY 1""",
    ),
    "hashed_key": (
        "hash: text, customer_id: integer, code: text",
        "SELECT md5(customer_id || code) AS hash, customer_id, code, count(*) AS n FROM ods.orders GROUP BY 2, 3",
    ),
    "days_of_extract": ("day: date", "SELECT at::date AS day, sum(amount) AS n FROM stg.orders GROUP BY 1"),
    "of_extracts": (
        "id: integer",
        """SELECT c.id, count(o.id) AS n FROM stg.customers AS c
        LEFT JOIN stg.orders AS o ON o.customer_id = c.id GROUP BY 1""",
    ),
}
RULE = (
    "checks: {few: 'SELECT c.town FROM dm.latest JOIN ods.customers AS c USING (id) GROUP BY 1 HAVING sum(n) > 9999'}\n"
)
READ = """
SELECT sum(seq_tup_read) + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname IN ('stg', 'ods', 'dm'))
FROM pg_stat_user_tables WHERE schemaname IN ('stg', 'ods', 'dm')
"""
OTHERS = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


@pytest.mark.servers
@pytest.mark.skipif("DWH_TEST_GREENPLUM_DSN" in os.environ, reason="Greenplum scans where PostgreSQL uses an index")
def test_one_changed_row_reads_few(site):
    site.source(SOURCE)
    files = {}
    for name, columns in INPUTS.items():
        listed = ", ".join(
            column[0]
            for column in site.source(
                f"SELECT attname FROM pg_attribute WHERE attrelid = '{name}'::regclass AND attnum > 0"
            )
        )
        header = f"key: [id]\ncolumns: {{{columns}}}\n*/ SELECT {listed} FROM"
        files[f"stg__{name}"] = table_file(f"source: shop\n{header} {name}")
        files[f"ods__{name}"] = table_file(f"on_delete: mark\n{header} stg.{name}")
    for name, (columns, select) in SHAPES.items():
        key = "hash" if name == "hashed_key" else ", ".join(column.split(":")[0] for column in columns.split(", "))
        files[f"dm__{name}"] = table_file(
            f"key: [{key}]\ncolumns: {{{columns}, n: numeric}}\n{RULE * (name == 'latest')}*/ {select}"
        )
    site.define(**files)
    site.sync()

    def read_so_far():
        wait_for(lambda: not site.value(OTHERS))
        return site.value(READ)

    most = Counter()
    for change in CHANGES:
        site.source(change)
        site.sync(*(f"stg.{name}" for name in INPUTS))
        for name in [*(f"ods.{name}" for name in INPUTS), *(f"dm.{name}" for name in SHAPES)]:
            before = read_so_far()
            site.run(name)
            most[name] = max(most[name], int(read_so_far() - before))
    print(most)
    assert {name: rows for name, rows in most.items() if rows >= 3000} == {}
    assert site.days("held") == set()
    assert {name: outcome.failures for name, outcome in site.run("dm.*", audit=True).items() if outcome.failures} == {}
