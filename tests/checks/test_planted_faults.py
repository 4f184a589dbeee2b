"""Each kind of check fails on a planted fault, and passes without it."""

import pytest

from resources.postgres.source import PostgresSnapshot
from resources.sql import NO_DAY
from tests import shop
from tests.conftest import BOOKINGS
from tests.shop import DAY, results

CUSTOMERS = """
        key: [customer]
        surrogate_key: customer_sk
        columns: {customer_sk: integer, customer: text}
        */ SELECT DISTINCT customer FROM ods.orders WHERE quantity < 50"""
SALES = """
        key: [id]
        partition: day
        columns: {id: integer, day: date, customer_sk: {type: integer, references: dim.customers, may_arrive_late: true}}
        */ SELECT o.id, o.day, CASE WHEN o.quantity = 0 THEN -1 ELSE c.customer_sk END AS customer_sk
        FROM ods.orders AS o LEFT JOIN dim.customers AS c USING (customer)"""
LOSSY = """
        key: [id]
        partition: day
        same_keys_as: ods.orders
        columns: {id: integer, day: date}
        */ SELECT id, day FROM ods.orders WHERE quantity < 50"""
SWAPPED = LOSSY.replace(
    "id, day FROM ods.orders WHERE quantity < 50", "id + (quantity - 1) * 100 AS id, day FROM ods.orders"
)
CAPPED = """
        key: [day]
        partition: day
        adds_up: {adds_up: {sums: [quantity], to: "SELECT day, quantity FROM ods.orders"}}
        columns: {day: date, quantity: bigint}
        */ SELECT day, sum(least(quantity, 50)) AS quantity FROM ods.orders GROUP BY day"""
RULE = """checks:
  at_most_ten_items: |
    SELECT o.day, o.id FROM ods.orders AS o JOIN ods.items AS i ON i.order_id = o.id GROUP BY o.day, o.id
    HAVING count(*) * max(quantity) > 10"""
QUANTITY = "UPDATE orders SET quantity = '{}' WHERE id = 6"

FAULTS = {
    "repeated key": ({}, "INSERT INTO items VALUES (6, 1, 5)", "stg.items", "unique_key", "the key is repeated"),
    "repeated on another day": (
        {},
        f"INSERT INTO orders VALUES (1, '{DAY[1]}', 'c', '1')",
        "stg.orders",
        "unique_key",
        "id 1",
    ),
    "NULL in a key": ({}, "INSERT INTO items VALUES (6, NULL, 5)", "stg.items", "unique_key", "line is NULL"),
    "NULL": ({}, "UPDATE orders SET customer = NULL WHERE id = 6", "stg.orders", "required_values", "customer is NULL"),
    "blank": (
        {},
        "UPDATE orders SET customer = E' \\t' WHERE id = 6",
        "stg.orders",
        "required_values",
        "customer is blank",
    ),
    "no cast": ({}, QUANTITY.format("six"), "ods.orders", "values_cast", "id 6, quantity 'six'"),
    "predicate": (
        {},
        "UPDATE items SET price = -1 WHERE order_id = 6",
        "ods.items",
        "price_is_not_negative",
        "2 rows fail",
    ),
    "query": ({"ods__orders": RULE}, QUANTITY.format(6), "ods.orders", "at_most_ten_items", "id 6"),
    "query, by another table": (
        {"ods__orders": RULE},
        "INSERT INTO items SELECT 6, n, 1 FROM generate_series(3, 12) AS n",
        "ods.orders",
        "at_most_ten_items",
        "id 6",
    ),
    "stand-in": (
        {"dim__customers": CUSTOMERS, "fact__sales": SALES},
        QUANTITY.format(0),
        "fact.sales",
        "no_stand_in_keys",
        "id 6",
    ),
    "missing key": ({"dm__lossy": LOSSY}, QUANTITY.format(99), "dm.lossy", "same_keys", "missing (id 6)"),
    "as many keys, but others": ({"dm__lossy": SWAPPED}, QUANTITY.format(2), "dm.lossy", "same_keys", "extra, missing"),
    "sums": (
        {"dm__capped": CAPPED},
        QUANTITY.format(99),
        "dm.capped",
        "adds_up",
        "quantity is 53 here and 102 upstream",
    ),
}


@pytest.mark.parametrize(("tables", "fault", "table", "check", "said"), FAULTS.values(), ids=FAULTS)
def test_a_fault_holds_its_day_until_it_is_mended(site, tables, fault, table, check, said):
    shop.loaded(site, **tables)
    assert site.rows("SELECT message FROM dq.findings") == []
    before = site.rows(f"SELECT t::text FROM {table} AS t ORDER BY 1")
    site.source(f"CREATE TABLE old_orders AS TABLE orders; CREATE TABLE old_items AS TABLE items; {fault}")

    site.sync()

    assert site.days("held") == {(table, DAY[1])}
    assert results(site, table)[check, DAY[1]] == "failed"
    assert site.rows(f"SELECT t::text FROM {table} AS t ORDER BY 1") == before
    [(message, query)] = site.rows(
        "SELECT message, query FROM dq.results WHERE check_name = %s AND status = 'failed'", check
    )
    assert message.startswith(f"{table}, {DAY[1]}: ")
    assert said in message
    if check != "values_cast":
        assert (site.source if table.startswith("stg") else site.rows)(query)

    site.source("TRUNCATE orders, items; INSERT INTO orders TABLE old_orders; INSERT INTO items TABLE old_items")
    site.sync()
    assert site.rows("SELECT message FROM dq.results WHERE status <> 'passed'") == []
    assert site.value("SELECT count(*) FROM dq.findings WHERE check_name = %s", check) > 0
    shop.assert_right(site)


@pytest.mark.parametrize("name", ["repeated key", "NULL in a key", "no cast", "predicate", "query", "missing key"])
def test_a_first_load_publishes_only_its_good_days(site, name):
    tables, fault, table, _, _ = FAULTS[name]
    shop.create(site, **tables).source(fault)
    site.sync()
    assert site.days("held") == {(table, DAY[1])}
    day = "src_date" if table.startswith("stg") else "day"
    assert site.rows(f"SELECT DISTINCT {day} FROM {table} ORDER BY 1") == [(DAY[n],) for n in (0, 2, 3, 4)]


def test_an_extract_that_loses_a_row_is_held(site, monkeypatch):
    copy = PostgresSnapshot.stream
    shop.create(site)
    with monkeypatch.context() as patch:
        patch.setattr(PostgresSnapshot, "stream", lambda self, select: copy(self, f"{select} AND s0.id <> 6"))
        [failure] = site.run("stg.orders")["stg.orders"].failures
    assert f"{DAY[1]}: count_matches_source fails: 3 rows here, 4 in the source" in failure


def test_a_late_dimension_row_only_warns(site):
    shop.loaded(site, dim__customers=CUSTOMERS, fact__sales=SALES)
    site.source("UPDATE orders SET customer = 'new', quantity = '99' WHERE id = 6")
    site.sync()
    assert results(site, "fact.sales") == {("keys_have_arrived", DAY[1]): "warned"}
    assert site.rows("SELECT customer_sk FROM fact.sales WHERE id = 6") == [(None,)]


def test_surrogate_keys_that_are_not_one_to_one_are_found(site):
    shop.loaded(site, dim__customers=CUSTOMERS)
    for (index,) in site.rows("SELECT indexname FROM pg_indexes WHERE schemaname = 'dim'"):
        site.rows(f"DROP INDEX dim.{index}")
    site.rows("UPDATE dim.customers SET customer_sk = 7 WHERE customer IN ('c1', 'c2')")
    site.run("dim.customers", audit=True)
    assert results(site, "dim.customers", "audit") == {("surrogate_keys", NO_DAY): "failed"}


@pytest.mark.parametrize(
    "validity", ["tstzrange(lower(validity) + interval '1 day', upper(validity))", "tstzrange('2020-01-01', NULL)"]
)
def test_overlapping_versions_are_held(airline, validity):
    before = airline.rows("SELECT * FROM dim.routes ORDER BY route_sk")
    airline.source(
        f"INSERT INTO bookings.routes SELECT route_no, {validity}, departure_airport, arrival_airport, airplane_code,"
        " days_of_week, scheduled_time, duration FROM bookings.routes LIMIT 1"
    )
    airline.sync(*BOOKINGS)
    assert results(airline, "dim.routes") == {("sound_history", NO_DAY): "failed"}
    assert airline.days("held") == {("dim.routes", NO_DAY)}
    assert airline.rows("SELECT * FROM dim.routes ORDER BY route_sk") == before


def test_a_table_that_must_have_rows_is_held_without_them(unloaded):
    unloaded.source("TRUNCATE bookings.seats")
    unloaded.sync(*BOOKINGS)
    assert unloaded.days("held") == {("stg.seats", NO_DAY)}
    assert results(unloaded, "stg.seats") == {("not_empty", NO_DAY): "failed"}
    assert ("dim.airplanes", NO_DAY) in unloaded.days("waiting")
    assert unloaded.value("SELECT count(*) FROM dm.route_performance") == 0


@pytest.mark.parametrize(
    ("fault", "table", "check"),
    [
        (
            "UPDATE bookings.bookings SET total_amount = 1 WHERE book_ref = (SELECT min(book_ref) FROM bookings.bookings)",
            "ods.segments",
            "booking_total_equals_segments",
        ),
        ("UPDATE bookings.flights SET actual_arrival = actual_departure", "ods.flights", "arrival_follows_departure"),
        ("UPDATE bookings.routes SET airplane_code = 'TNY'", "dm.flight_summary", "boarded_never_exceeds_seats"),
    ],
)
def test_the_airlines_business_rules(airline, fault, table, check):
    airline.source("""INSERT INTO bookings.airplanes_data VALUES ('TNY', '{"en": "No seats"}', 1, 1);""" + fault)
    airline.sync(*BOOKINGS)
    assert set(airline.rows("SELECT table_name, check_name FROM dq.results WHERE status = 'failed'")) == {
        (table, check)
    }


def test_a_day_far_from_its_trend_is_held_before_ods(site):
    shop.create(site, stg__orders="steady: true").source(
        "TRUNCATE orders, items; INSERT INTO orders SELECT n, %s::date + n / 100, 'c', '1' FROM generate_series(0, 1999) AS n",
        DAY[0],
    )
    site.sync()
    site.source("DELETE FROM orders WHERE id BETWEEN 810 AND 899")
    site.sync()
    assert results(site, "stg.orders") == {("steady_volume", DAY[8]): "failed"}
    assert site.value("SELECT count(*) FROM ods.orders WHERE NOT deleted_ind") == 2000


@pytest.mark.parametrize(
    "fault",
    ["TRUNCATE orders", "DELETE FROM orders WHERE id > 4", "UPDATE orders SET id = id + 100"],
    ids=["empty", "partial", "other"],
)
@pytest.mark.parametrize("days", [(), (DAY[2],)], ids=["sync", "backfill"])
def test_a_source_that_is_empty_or_mostly_gone_is_not_obeyed(loaded_shop, fault, days):
    site = loaded_shop
    site.source(fault)
    before = site.rows("SELECT * FROM stg.orders ORDER BY id")
    assert "source_is_whole" in site.run(days=days)["stg.orders"].failures[0]
    site.sync()
    assert site.rows("SELECT * FROM stg.orders ORDER BY id") == before
    assert site.value("SELECT count(*) FROM ods.items WHERE NOT deleted_ind") == 40


def test_a_thin_or_missing_day_is_found_when_the_days_after_it_arrive(site):
    shop.create(site, stg__orders="steady: true").source("TRUNCATE orders, items")
    fill = "INSERT INTO orders SELECT d * 1000 + n, %s::date + d, 'c', '1' FROM generate_series(%s, %s) AS d, generate_series(1, %s) AS n"
    for first, last, rows in ((0, 20, 100), (21, 21, 10), (22, 24, 100), (26, 30, 100)):
        site.source(fill, DAY[0], first, last, rows)
        site.sync("stg.orders")
    assert site.days("held") == {("stg.orders", DAY[21]), ("stg.orders", DAY[25])}
