"""Inserts, updates and deletes of any age arrive, and no more is written than they need."""

import pytest

from dwh_assets.demo import source
from resources.errors import DwhError
from resources.postgres.source import PostgresSnapshot
from resources.postgres.source_sql import row_hash
from resources.sql import NO_DAY
from tests import shop
from tests.conftest import BOOKINGS
from tests.shop import DAY


def written(outcomes):
    return {name: (o.change.inserted, o.change.updated, o.change.removed) for name, o in outcomes.items() if o.change}


def test_a_rerun_changes_nothing(loaded_shop):
    site = loaded_shop
    everything = "SELECT i::text FROM ods.items AS i UNION ALL SELECT s::text FROM stg.items AS s ORDER BY 1"
    before = site.rows(everything)
    assert site.due() == set()
    assert written(site.run(days=DAY[:5])) == {}
    assert site.rows(everything) == before


def test_one_old_correction_writes_one_row_in_each_table(loaded_shop):
    site = loaded_shop
    site.source("UPDATE items SET price = 1 WHERE order_id = 1 AND line = 1")
    assert written(site.sync()) == {"stg.items": (0, 1, 0), "ods.items": (0, 1, 0), "dm.daily": (0, 1, 0)}
    shop.assert_right(site)


def test_values_swapped_between_two_rows_are_a_change(loaded_shop):
    site = loaded_shop
    site.source("UPDATE items SET price = 23 - price WHERE order_id = 1")
    site.sync()
    shop.assert_right(site)


def test_null_and_the_empty_string_differ(site):
    shop.create(site).source("UPDATE orders SET quantity = NULL WHERE id = 1")
    site.sync()
    site.source("UPDATE orders SET quantity = '' WHERE id = 1")
    site.sync("stg.orders")
    assert site.value("SELECT quantity FROM stg.orders WHERE id = '1'") == ""


def test_a_day_that_became_empty_is_emptied(loaded_shop):
    site = loaded_shop
    site.source("DELETE FROM items WHERE order_id BETWEEN 5 AND 8; DELETE FROM orders WHERE id BETWEEN 5 AND 8")
    site.sync()
    shop.assert_right(site)
    assert site.value("SELECT count(*) FROM dm.daily WHERE day = %s", DAY[1]) == 0


def test_a_deleted_row_is_marked_and_returns_when_restored(loaded_shop):
    site = loaded_shop
    site.source("DELETE FROM items WHERE order_id = 3 AND line = 2")
    site.sync()
    assert site.rows("SELECT order_id, line FROM ods.items WHERE deleted_ind") == [(3, 2)]
    shop.assert_right(site)
    site.source("INSERT INTO items VALUES (3, 2, 77)")
    site.sync()
    assert site.value("SELECT count(*) FROM ods.items") == 40
    shop.assert_right(site)


def test_children_move_with_a_parent_that_moves_to_another_day(loaded_shop):
    site = loaded_shop
    site.source("UPDATE orders SET placed_at = placed_at + interval '3 days' WHERE id = 1")
    site.sync()
    shop.assert_right(site)


def test_children_follow_later_when_only_their_parent_was_loaded(loaded_shop):
    site = loaded_shop
    site.source("UPDATE orders SET placed_at = placed_at + interval '3 days' WHERE id = 1")
    site.run("stg.orders", days=DAY[:5])
    site.sync()
    shop.assert_right(site)


def test_a_key_that_moves_to_a_held_day_keeps_its_old_row(loaded_shop):
    site = loaded_shop
    site.source(
        "UPDATE orders SET placed_at = placed_at + interval '3 days' WHERE id = 1; UPDATE orders SET customer = ' ' WHERE id = 13"
    )
    site.sync()
    assert site.days("held") == {("stg.orders", DAY[3])}
    assert site.rows("SELECT day, deleted_ind FROM ods.orders WHERE id = 1") == [(DAY[0], False)]
    assert site.value("SELECT count(*) FROM ods.items WHERE order_id = 1 AND NOT deleted_ind") == 2
    site.source("UPDATE orders SET customer = 'c' WHERE id = 13")
    site.sync()
    shop.assert_right(site)


def test_a_key_that_is_deleted_while_it_lingers_is_deleted_here(loaded_shop):
    site = loaded_shop
    site.source("UPDATE orders SET placed_at = placed_at + interval '3 days' WHERE id = 1")
    site.run(days=[DAY[0]])
    assert site.rows("SELECT src_date FROM stg.orders WHERE id = '1'") == [(DAY[0],)]
    site.source("DELETE FROM orders WHERE id = 1; DELETE FROM items WHERE order_id = 1")
    site.sync()
    shop.assert_right(site)


def test_a_backfill_of_the_new_day_alone_moves_the_key(loaded_shop):
    site = loaded_shop
    site.source("UPDATE orders SET placed_at = placed_at + interval '3 days' WHERE id = 1")
    assert not any(outcome.failures for outcome in site.run(days=[DAY[3]]).values())
    assert site.rows("SELECT day FROM ods.orders WHERE id = 1") == [(DAY[3],)]
    site.sync()
    shop.assert_right(site)


def test_rows_whose_parent_is_deleted_are_held_in_one_bucket(loaded_shop):
    site = loaded_shop
    site.source("DELETE FROM orders WHERE id IN (2, 9)")
    site.sync()
    assert site.days("held") == {("stg.items", NO_DAY)}
    assert site.value("SELECT failed_rows FROM dq.results WHERE table_name = 'stg.items' AND status = 'failed'") == 4
    assert site.due() == set()
    site.source("DELETE FROM items WHERE order_id = 2; INSERT INTO orders VALUES (9, %s, 'c', '1')", DAY[4])
    site.sync()
    shop.assert_right(site)


def test_a_removed_key_rechecks_the_rows_that_refer_to_it(airline):
    [(flight,)] = airline.source(
        "SELECT min(flight_id) FROM bookings.segments WHERE flight_id NOT IN (SELECT flight_id FROM bookings.boarding_passes)"
    )
    days = airline.rows("SELECT DISTINCT book_date FROM fact.flight_sales WHERE flight_id = %s", flight)
    airline.source("CREATE TABLE gone AS SELECT * FROM bookings.flights WHERE flight_id = %s", flight)
    airline.source("DELETE FROM bookings.flights WHERE flight_id = %s", flight)
    airline.sync(*BOOKINGS)
    assert airline.days("held") == {("stg.segments", day) for (day,) in days}
    airline.source("INSERT INTO bookings.flights SELECT * FROM gone")
    airline.sync(*BOOKINGS)
    assert airline.days("held") | airline.days("waiting") == set()
    airline.assert_matches_source()


def test_children_wait_for_a_parent_that_is_not_loaded_yet(unloaded):
    outcomes = unloaded.run("stg.bookings", "stg.tickets", "stg.segments", days=[DAY[0]])
    assert "waits for stg.flights" in outcomes["stg.segments"].failures[0]
    assert unloaded.days("held") == set()
    assert unloaded.value("SELECT count(*) FROM stg.segments") == 0
    unloaded.sync(*BOOKINGS)
    unloaded.assert_matches_source()


def test_backfills_in_any_order_build_the_same_warehouse(site):
    shop.create(site)
    for days in (DAY[3:5], DAY[:1], DAY[1:4]):
        assert not any(outcome.failures for outcome in site.run(days=days).values())
    shop.assert_right(site)


def test_a_day_whose_inputs_were_never_loaded_is_refused(site):
    shop.create(site)
    with pytest.raises(DwhError, match=r"its input stg\.items has never been loaded"):
        site.run("ods.items", days=[DAY[0]])
    site.run(days=[DAY[0]])
    outcome = site.run("ods.items", days=DAY[:2])["ods.items"]
    assert [failure.split(". ")[0] for failure in outcome.failures] == [
        f"ods.items, {DAY[1]}: stg.items has never been loaded for that day"
    ]
    assert set(outcome.days) == {DAY[0]}


def test_a_backfill_repairs_damage_and_leaves_it_due_downstream(loaded_shop):
    site = loaded_shop
    site.rows("UPDATE ods.items SET price = 0 WHERE order_id = 1; DELETE FROM ods.items WHERE order_id = 2")
    site.rows("INSERT INTO ods.items (day, price, deleted_ind) VALUES (%s, 5, false)", DAY[0])
    site.run("dm.daily", days=[DAY[0]])
    site.run("ods.items", days=[DAY[0]])
    assert site.due() == {"dm.daily"}
    site.sync()
    shop.assert_right(site)


def test_a_changed_table_file_makes_the_table_and_its_dependants_due(loaded_shop):
    site = loaded_shop
    file = site.folder / "sql/ods/items.sql"
    file.write_text(file.read_text().replace("A table.", "Only the description differs."))
    assert site.due() == set()
    file.write_text(file.read_text().replace("day, price FROM", "day, price::numeric * 2 AS price FROM"))
    assert site.due() == {"ods.items"}
    site.sync()
    assert site.value("SELECT sum(revenue) FROM dm.daily") == 2 * site.source("SELECT sum(price) FROM items")[0][0]


def test_null_matches_null_in_a_followed_column(site):
    by_price = """
        key: [label]
        columns: {label: text, price: numeric, items: bigint}
        */ SELECT coalesce(price::text, 'none') AS label, price, count(*) AS items FROM ods.items GROUP BY price"""
    shop.loaded(site, dm__by_price=by_price)
    for order, expected in ((1, 2), (2, 4)):
        site.source("UPDATE items SET price = NULL WHERE order_id = %s", order)
        site.sync()
        assert site.value("SELECT items FROM dm.by_price WHERE label = 'none'") == expected
    assert site.value("SELECT sum(items) FROM dm.by_price") == 40


@pytest.mark.parametrize(
    "select",
    [
        "SELECT id, rank() OVER (ORDER BY quantity DESC) AS n FROM ods.orders",
        "WITH o AS (SELECT id, quantity FROM ods.orders) SELECT a.id, (SELECT sum(quantity) FROM o) AS n FROM o AS a",
        "SELECT id, quantity AS n FROM (SELECT id, quantity FROM ods.orders ORDER BY id LIMIT 3) AS first",
        "SELECT DISTINCT ON (customer) id, quantity AS n FROM ods.orders ORDER BY customer, id",
        "SELECT a.id, b.n FROM ods.orders AS a JOIN (SELECT id, sum(quantity) AS n FROM ods.orders GROUP BY id) AS b USING (id)",
    ],
)
def test_a_followed_part_is_computed_as_in_the_whole_select(site, select):
    header = "key: [id]\ncolumns: {id: integer, n: bigint}\n*/ "
    shop.loaded(site, dm__odd=header + select).source("UPDATE orders SET quantity = '0' WHERE id IN (2, 17)")
    site.sync()
    changed = "SELECT * FROM ({}) AS q ORDER BY id"
    assert site.rows(changed.format("SELECT id, n FROM dm.odd")) == site.rows(changed.format(select))


def test_an_update_of_a_column_that_nobody_reads_goes_no_further(airline):
    airline.source("UPDATE bookings.flights SET status = 'Delayed'")
    assert set(written(airline.sync(*BOOKINGS))) == {"stg.flights", "ods.flights"}


def test_a_renamed_dimension_row_reaches_the_marts_and_keeps_its_key(airline):
    keys = "SELECT airport_code, airport_sk FROM dim.airports UNION ALL SELECT passenger_id, passenger_sk FROM dim.passengers"
    before = set(airline.rows(keys))
    airline.source(
        """UPDATE bookings.airports_data SET city = jsonb_build_object('en', 'New ' || airport_code, 'ru', 'Н')"""
    )
    airline.source("UPDATE bookings.tickets SET passenger_name = 'O''Neil' WHERE ticket_no LIKE '%%1'")
    airline.sync(*BOOKINGS)
    airline.assert_matches_source()
    airline.run(*BOOKINGS, days=DAY[:8])
    assert set(airline.rows(keys)) == before


def test_a_dimension_row_that_arrives_late_fills_the_null_keys(airline):
    [(route,)] = airline.rows("SELECT route_no FROM dm.route_performance ORDER BY total_tickets DESC LIMIT 1")
    keys = airline.rows("SELECT route_sk FROM dim.routes WHERE route_no = %s ORDER BY 1", route)
    shift = "UPDATE bookings.routes SET validity = tstzrange(lower(validity) + %s, upper(validity) + %s) WHERE route_no = %s"
    airline.source(shift.replace("+ %s", "+ %s::interval"), "10 years", "10 years", route)
    outcomes = airline.sync(*BOOKINGS)
    assert {result.status for result in outcomes["fact.flight_sales"].results} == {"warned"}
    assert airline.value("SELECT count(*) FROM fact.flight_sales WHERE route_sk IS NULL") > 0
    airline.assert_matches_source()
    airline.source(shift.replace("+ %s", "- %s::interval"), "10 years", "10 years", route)
    airline.sync(*BOOKINGS)
    airline.assert_matches_source()
    assert (
        airline.rows("SELECT route_sk FROM dim.routes WHERE route_no = %s AND NOT deleted_ind ORDER BY 1", route)
        == keys
    )
    assert airline.value("SELECT count(*) FROM dq.results WHERE status <> 'passed'") == 0


def test_a_source_that_moves_on_during_a_run_is_judged_by_its_snapshot(unloaded, monkeypatch):
    copy, [(before,)] = PostgresSnapshot.stream, unloaded.source("SELECT count(*) FROM bookings.segments")

    def write_then_copy(self, select, *arguments):
        if "bookings.tickets" in select:
            source.advance(unloaded.source_dsn)
        return copy(self, select, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(PostgresSnapshot, "stream", write_then_copy)
        assert not any(outcome.results for outcome in unloaded.run(*BOOKINGS).values())
    assert unloaded.value("SELECT count(*) FROM fact.flight_sales") == before
    unloaded.sync(*BOOKINGS)
    unloaded.assert_matches_source()


def test_a_source_that_hides_rows_by_a_policy_is_refused(loaded_shop, monkeypatch):
    site = loaded_shop
    site.source(
        "CREATE ROLE partial_reader LOGIN; GRANT SELECT ON orders, items TO partial_reader;"
        " ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY most ON items USING (order_id > 1)"
    )
    monkeypatch.setenv("DWH_SHOP_DSN", f"{site.source_dsn} user=partial_reader")
    with pytest.raises(DwhError, match='row-level security policy for table "items"'):
        site.sync()
    shop.assert_right(site)


def test_an_added_source_column_is_reported(loaded_shop):
    site = loaded_shop
    site.source("ALTER TABLE orders ADD COLUMN coupon text")
    assert "orders has a column coupon that is not loaded" in site.dwh("sync").stderr
    shop.define(site, stg__orders="leaves_out: [coupon]")
    site.sync()
    assert site.dwh("sync").stderr == ""


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("ALTER TABLE orders DROP COLUMN quantity", r'stg\.orders cannot be read .* "quantity" does not exist'),
        ("ALTER TABLE items ALTER price TYPE numeric(12,4)", r"price is numeric\(12,4\), .* says numeric\(10,2\)"),
        ("ALTER TABLE items ALTER line TYPE text", "line is text, and the table file says integer"),
        ("DROP TABLE items", r'stg\.items cannot be read .* "items" does not exist'),
    ],
)
def test_a_dropped_or_retyped_source_column_fails_before_anything_is_written(loaded_shop, change, message):
    site = loaded_shop
    site.source(f"UPDATE orders SET customer = 'new'; {change}")
    with pytest.raises(DwhError, match=message):
        site.run()
    assert site.value("SELECT count(*) FROM stg.orders WHERE customer = 'new'") == 0


def test_rows_of_the_far_future_or_of_no_time_are_loaded(loaded_shop):
    site = loaded_shop
    site.source(
        "INSERT INTO orders VALUES (21, '2999-01-01', 'c', '1'), (22, 'infinity', 'c', '1'), (23, NULL, 'c', '1')"
    )
    site.sync()
    assert site.rows("SELECT id, day::text FROM ods.orders WHERE id > 20 ORDER BY 1") == [
        (21, "2999-01-01"),
        (22, None),
        (23, None),
    ]


@pytest.mark.parametrize(
    ("type_name", "values"),
    [
        ("numeric(10,2)", "NULL, 0, 1, -1, 10000, 0.01, 100, 'NaN'"),
        ("numeric", "NULL, 0, 1, 1.0, -1"),
        ("timestamptz", "NULL, 'epoch', 'infinity', '2025-01-01', '2025-01-01 00:00:00.000001'"),
        # These two have the same 32 bits when the halves of their 64 are folded together.
        ("timestamptz", "'2000-01-01 00:00:00+00', '2000-01-01 01:11:34.967297+00'"),
        ("boolean", "NULL, true, false"),
        ("integer", "NULL, 0, 1, -1"),
        ("bigint", "NULL, 0, 1, 4294967296, 4294967297"),
        ("text", "NULL, '', ' ', 'a', 'A'"),
    ],
)
def test_different_rows_have_different_hashes(site, type_name, values):
    column = f"unnest(ARRAY[{values}]::{type_name}[])"
    hashes = site.source(f"SELECT {row_hash([('a', type_name), ('b', type_name)])} FROM {column} AS a, {column} AS b")
    assert len(set(hashes)) == len(values.split(", ")) ** 2


def test_a_key_that_a_backfill_moved_returns_when_the_source_moves_it_back(loaded_shop):
    move = "UPDATE orders SET placed_at = placed_at + %s::interval WHERE id = 1"
    site = loaded_shop
    site.source(move, "2 days")
    site.run(days=[DAY[2]])
    site.source(move, "-2 days")
    site.sync()
    shop.assert_right(site)


def test_a_union_whose_branch_repeats_a_name_is_followed_by_position(site):
    pairs = """
        key: [a, b]
        columns: {a: integer, b: integer}
        */ SELECT x.id AS a, y.id AS b FROM ods.orders AS x JOIN ods.orders AS y ON y.id = x.id + 1
        UNION ALL SELECT y.id, x.id FROM ods.orders AS x JOIN ods.orders AS y ON y.id = x.id + 1"""
    shop.loaded(site, dm__pairs=pairs).source("INSERT INTO orders VALUES (21, %s, 'c', '1')", DAY[4])
    site.sync()
    assert site.value("SELECT count(*) FROM dm.pairs") == 2 * 20


def test_a_table_whose_file_was_away_for_a_sync_catches_up(loaded_shop):
    site = loaded_shop
    site.source("UPDATE items SET price = 1 WHERE order_id = 2")
    site.sync()
    file = site.folder / "sql/dm/daily.sql"
    text = file.read_text()
    file.unlink()
    site.source("UPDATE items SET price = 5000 WHERE order_id = 9")
    site.sync()
    file.write_text(text)
    site.sync()
    shop.assert_right(site)


def test_a_backfill_on_a_new_warehouse_counts_a_feed_without_files_as_loaded(unloaded):
    assert unloaded.run("+ods.payments", days=DAY[:2])["ods.payments"].failures == ()


def test_a_route_version_that_is_never_valid_is_no_version(airline):
    airline.source(
        "INSERT INTO bookings.routes SELECT route_no, 'empty', departure_airport, arrival_airport, airplane_code,"
        " days_of_week, scheduled_time, duration FROM bookings.routes LIMIT 1"
    )
    airline.sync(*BOOKINGS)
    assert airline.days("held") == set()
    airline.assert_matches_source()
