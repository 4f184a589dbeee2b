"""A file with nothing but a SELECT is a table, and a SELECT means over stored text what it means on the source."""

from collections import Counter
from decimal import Decimal

import pytest

from dwh_assets.catalog.project import load_catalog
from resources.errors import DwhError, UsageError
from tests import shop
from tests.feeds.conftest import Feeds
from tests.shop import DAY
from tests.site import Site

TYPES = """
SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND attname NOT IN ('batch_id', 'load_dttm', 'row_key')
"""


def catalog_with(folder, **files):
    site = Site(folder, "", "")
    for name, text in ({name: shop.table_file(text) for name, text in shop.TABLES.items()} | files).items():
        site.write(name.replace("__", "."), text)
    return load_catalog(folder)


def test_a_key_is_inferred_only_where_it_can_be_proved(tmp_path):
    joined = "FROM ods.items AS i {} JOIN ods.orders AS o ON o.id = i.order_id"
    keys = {
        "SELECT * FROM ods.items": "order_id line",
        "SELECT day, lower(customer) AS who, count(*) FROM ods.orders GROUP BY 1, lower(customer)": "day who",
        "SELECT day, count(*) FROM ods.orders GROUP BY day, customer": "",
        "SELECT day, count(*) FROM ods.orders GROUP BY ROLLUP (day)": "",
        "SELECT DISTINCT ON (customer) customer, day FROM ods.orders": "customer",
        f"SELECT o.id, line, customer {joined.format('')}": "id line",
        f"SELECT order_id, line, customer {joined.format('LEFT')}": "order_id line",
        f"SELECT o.id, line {joined.format('LEFT')}": "",
        f"SELECT o.id, customer {joined.format('')}": "",
        f"SELECT order_id, line, o.id {joined.format('FULL')}": "",
        "SELECT id, n FROM ods.orders LEFT JOIN (SELECT order_id AS id, count(*) AS n FROM ods.items GROUP BY 1) AS i USING (id)": "id",
        "SELECT id, generate_series(1, 2) AS n FROM ods.orders": "",
        "SELECT id FROM ods.orders UNION ALL SELECT order_id FROM ods.items": "",
        "/* columns: {placed_at: date} */ SELECT DISTINCT placed_at FROM stg.orders": "",
    }
    catalog = catalog_with(tmp_path, **{f"dm__t{n}": select for n, select in enumerate(keys)})
    assert {select: " ".join(catalog[f"dm.t{n}"].natural_key) for n, select in enumerate(keys)} == keys


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("SELECT * FROM ods.orders, own(id)", "cannot be expanded because of the columns of own in FROM"),
        ("/* on_delete: mark */ SELECT * FROM ods.orders", "needs `key`"),
        ("/* columns: {cost: {doc: Gone}} */ SELECT * FROM ods.orders", "does not return the column cost"),
        ("/* kee: [id] */ SELECT * FROM ods.orders", "unknown header key kee"),
        ("/* checks: {odd: SELECT (} */ SELECT * FROM ods.orders", "checks.odd: bad SQL"),
        ("SELECT id AS row_key FROM ods.orders", "the loader uses the column name row_key"),
    ],
)
def test_what_cannot_be_inferred_is_refused_with_its_file(tmp_path, text, cause):
    with pytest.raises(UsageError, match=f"^sql/dm/plain.sql: .*{cause}"):
        catalog_with(tmp_path, dm__plain=text, dm__reader="SELECT * FROM dm.plain")


def test_plain_selects_get_the_types_of_the_server_and_follow_changes(site):
    selects = {
        "typed": "/* Orders, as dbt's guides write them: */\nWITH s AS (SELECT * FROM stg.orders), final AS (SELECT * FROM s) SELECT * FROM final",
        "spent": """/*\npartition: day\ncolumns: {total: {type: numeric(12,1), doc: Rounded}}\n*/
            SELECT o.placed_at::date AS day, nullif(customer, 'c1') AS who, sum(price) AS total, max(order_id), array_agg(DISTINCT line) AS lines
            FROM dm.typed AS o JOIN stg.items AS i ON i.order_id = o.id GROUP BY 1, 2""",
        "bag": "SELECT customer, line, 'item', line FROM dm.typed JOIN ods.items ON order_id = id",
    }
    shop.create(site).define(**{f"dm__{name}": select for name, select in selects.items()})
    assert {name: site.value(TYPES, f"dm.{name}") for name in selects} == {
        "typed": "id integer, placed_at timestamp with time zone, customer text, quantity text",
        "spent": "day date, who text, total numeric(12,1), max integer, lines integer[]",
        "bag": "customer text, line integer, column_3 text, line_2 integer",
    }
    joined = "FROM orders JOIN items ON order_id = id"
    for change in ("SELECT 1", "UPDATE orders SET customer = 'c1' WHERE id = 10; DELETE FROM items WHERE order_id = 6"):
        site.source(change)
        outcomes = site.sync()
        assert Counter(site.rows("SELECT customer, line FROM dm.bag")) == Counter(
            site.source(f"SELECT customer, line {joined}")
        )
        assert set(site.rows("SELECT day, who, total, max FROM dm.spent")) == set(
            site.source(f"SELECT placed_at::date, nullif(customer, 'c1'), sum(price), max(id) {joined} GROUP BY 1, 2")
        )
    assert outcomes["dm.bag"].change.rows == 2
    assert not any(outcome.failures for outcome in site.run(audit=True).values())
    assert "Nothing has changed" in site.dwh("sync").stdout


def test_a_select_that_the_server_refuses_names_its_file_and_the_cure(site):
    shop.create(site).write("dm.plain", "SELECT left(id, 1) AS digit, id + 1 AS next FROM stg.orders")
    with pytest.raises(
        UsageError, match=r"sql/dm/plain.sql: .* left\(integer, integer\) does not exist.* write id::text"
    ):
        site.define()
    site.define(
        dm__plain="SELECT left(id, 1) AS digit, trim(placed_at) <> '' AS is_placed FROM stg.orders WHERE id LIKE '2%'"
    )
    site.sync()
    assert site.rows("SELECT digit, is_placed FROM dm.plain") == [("2", True)] * 2


def test_the_order_of_an_enum_is_refused_with_the_cure(site):
    site.source(
        "CREATE TYPE tier AS ENUM ('low', 'medium', 'high');"
        "CREATE TABLE plans AS SELECT n AS id, (enum_range(NULL::tier))[n] AS tier FROM generate_series(1, 3) AS n"
    )
    site.define(
        stg__plans="/*\nsource: shop\nkey: [id]\ncolumns: {id: integer, tier: text}\n*/ SELECT id, tier FROM plans",
        ods__plans="SELECT * FROM stg.plans WHERE tier <> 'none' ORDER BY tier",
        dm__commonest="SELECT tier, count(*) FROM ods.plans GROUP BY 1 ORDER BY 2 DESC LIMIT 1",
        dm__better="SELECT id FROM ods.plans WHERE tier >= 'medium'",
    )
    with pytest.raises(DwhError, match=r"use array_position\(ARRAY\['low', 'medium', 'high'\], tier\)"):
        site.sync()
    site.define(dm__better="SELECT id FROM ods.plans WHERE array_position(ARRAY['low', 'medium', 'high'], tier) >= 2")
    site.sync()
    assert site.rows("SELECT id FROM dm.better ORDER BY 1") == site.source(
        "SELECT id FROM plans WHERE tier >= 'medium' ORDER BY 1"
    )


def test_a_feeds_numbers_are_numbers_and_an_unreadable_one_holds_what_it_spoils(site):
    site.define(
        stg__sales="/*\nfeed: sales\nkey: [id]\npartition: sold\ncolumns: {id: integer, sold: date, amount: integer}\n*/",
        dm__best="SELECT max(amount) FROM stg.sales",
        dm__large="/* partition: day */ SELECT src_date AS day, count(*) FROM stg.sales WHERE amount > 1000 GROUP BY 1",
    )
    feed = Feeds(site)
    feed.drop("1.csv", f"id,sold,amount\n1,{DAY[0]},900\n2,{DAY[0]},3000\n", "sales")
    site.sync()
    assert site.rows("SELECT max FROM dm.best") == [(3000,)]
    feed.drop("2.csv", f"id,sold,amount\n3,{DAY[1]},many\n4,{DAY[2]},5000\n", "sales")
    site.sync()
    assert site.rows("SELECT max FROM dm.best") == [(3000,)]
    assert site.rows("SELECT day FROM dm.large ORDER BY 1") == [(DAY[0],), (DAY[2],)]
    assert shop.results(site, "dm.large") == {("values_cast", DAY[1]): "failed"}
    assert feed.held().count("stg.sales.amount is 'many' for id 3, which cannot be read as integer") == 2
    feed.drop("2.csv", f"id,sold,amount\n3,{DAY[1]},7000\n4,{DAY[2]},5000\n", "sales")
    site.sync()
    assert site.rows("SELECT max FROM dm.best") == [(7000,)]
    assert site.value("SELECT sum(count) FROM dm.large") == Decimal(3)


def test_ties_are_broken_by_the_key_so_that_a_part_agrees_with_the_whole(site):
    selects = {
        "numbered": "SELECT id, row_number() OVER (PARTITION BY customer ORDER BY quantity DESC) AS n, lag(id) OVER (PARTITION BY customer) FROM ods.orders",
        "lists": "SELECT customer, array_agg(line), string_agg(id::text, ',' ORDER BY quantity) AS ids, sum(1 / price::float8) FROM ods.orders JOIN ods.items ON order_id = id GROUP BY 1",
        "firsts": "SELECT DISTINCT ON (customer) customer, id FROM ods.orders ORDER BY customer, quantity",
        "top": "SELECT customer, count(*) FROM ods.orders GROUP BY 1 ORDER BY 2 DESC LIMIT 1",
    }
    shop.create(site).define(**{f"dm__{name}": select for name, select in selects.items()})
    for change in ("SELECT 1", "UPDATE orders SET quantity = '2' WHERE id = 5", "UPDATE orders SET quantity = '1'"):
        site.source(change)
        site.sync()
    assert site.rows("SELECT id, n, lag FROM dm.numbered WHERE id IN (5, 10) ORDER BY 1") == [(5, 1, None), (10, 2, 5)]
    assert site.rows("SELECT array_agg, ids FROM dm.lists WHERE customer = 'c0'") == [
        ([1, 2] * 4, "5,5,10,10,15,15,20,20")
    ]
    assert site.value("SELECT id FROM dm.firsts WHERE customer = 'c0'") == 5
    assert site.rows("SELECT customer FROM dm.top") == [("c0",)]
    assert not any(outcome.failures for outcome in site.run(audit=True).values())
    site.rows("UPDATE dm.numbered SET n = 9 WHERE id = 5; UPDATE dm.lists SET sum = sum * 1.00001")
    audited = site.run("dm.numbered", "dm.lists", audit=True)
    assert "1 row fails matches_select: different (id 5," in audited["dm.numbered"].failures[0]
    assert "5 rows fail matches_select: different (customer ***" in audited["dm.lists"].failures[0]


def test_having_counts_every_row_beside_a_distinct_aggregate(site):
    site.source(
        """CREATE TABLE votes AS
        SELECT n AS id, n % 7 AS town, CASE WHEN n % 14 > 0 THEN n % 14 % 3 END AS choice FROM generate_series(1, 28) AS n"""
    )
    select = "SELECT town, count(DISTINCT choice) AS choices FROM {} GROUP BY town HAVING count(choice) = 2"
    header = "source: shop\nkey: [id]\ncolumns: {id: integer, town: integer, choice: integer}\n"
    site.define(
        stg__votes=shop.table_file(f"{header}*/ SELECT id, town, choice FROM votes"),
        ods__votes="SELECT * FROM stg.votes",
        dm__towns=select.format("ods.votes"),
    )
    site.sync()
    assert site.rows("SELECT town, choices FROM dm.towns") == [(0, 1)]
