"""What a failure does: block, warn, quarantine, accept."""

import pytest

from dwh_assets.project import Project
from dwh_assets.upkeep.acceptance import accept_held
from resources.errors import DwhError, UsageError
from tests import shop
from tests.conftest import BOOKINGS
from tests.shop import DAY, results

NEGATIVE = "UPDATE items SET price = -1 WHERE order_id = {} AND line = 1"


def test_a_spoiled_row_is_never_visible_and_dependants_in_its_run_do_not_start(loaded_shop):
    site = loaded_shop
    site.source(NEGATIVE.format(6) + "; UPDATE items SET price = 1000 WHERE order_id = 20")
    marts = site.rows("SELECT * FROM dm.daily ORDER BY day")
    for days in ((), DAY[:5], DAY[1:2]):
        outcomes = site.run(days=days) if days else site.run()
        assert outcomes["ods.items"].failures == (
            f"ods.items, {DAY[1]}: 1 row fails price_is_not_negative (order_id 6, line 1). "
            "The day is held; correct the source and run dwh sync, "
            f"or accept it with dwh accept ods.items {DAY[1]} --reason TEXT, "
            "or quarantine such rows with on_failure in ods/items.sql.",
        )
        assert "dm.daily" not in outcomes
        assert site.value("SELECT min(price) FROM ods.items") > 0
        assert site.rows("SELECT * FROM dm.daily ORDER BY day") == marts


def test_good_days_reach_the_marts_in_the_same_sync_and_dependants_wait(loaded_shop):
    site = loaded_shop
    site.source(NEGATIVE.format(6) + "; UPDATE items SET price = 1000 WHERE order_id IN (7, 20)")
    before = dict(site.rows("SELECT day, revenue FROM dm.daily"))
    assert f"ods.items, {DAY[1]}: 1 row fails" in site.dwh("sync", status=1).stderr
    after = dict(site.rows("SELECT day, revenue FROM dm.daily"))
    assert after == before | {DAY[4]: before[DAY[4]] + 2000 - 201 - 202}
    assert (site.days("held"), site.days("waiting")) == ({("ods.items", DAY[1])}, {("dm.daily", DAY[1])})
    assert site.dwh("sync", status=1).stdout == "Nothing has changed.\n"


def test_a_good_day_does_not_hide_a_bad_one(site):
    shop.loaded(site, ods__items="on_failure: {price_is_not_negative: warn}").source(NEGATIVE.format(6))
    site.sync()
    site.source("UPDATE items SET price = 9 WHERE order_id IN (7, 20)")
    site.sync()
    assert results(site, "ods.items") == {("price_is_not_negative", DAY[1]): "warned"}
    shop.assert_right(site)


def test_quarantine_sets_rows_aside_up_to_its_share(site):
    shop.loaded(site, ods__items="on_failure: {price_is_not_negative: {quarantine: 0.2}}").source(NEGATIVE.format(6))
    rejects = "SELECT day, content ->> 'order_id', content ->> 'price' FROM dq.rejects"
    site.sync()
    assert results(site, "ods.items") == {("price_is_not_negative", DAY[1]): "quarantined"}
    assert site.rows(rejects) == [(DAY[1], "6", "-1.00")]
    assert site.rows("SELECT sum(price) FROM ods.items WHERE NOT deleted_ind") == site.source(
        "SELECT sum(price) + 1 FROM items"
    )
    assert not site.run("ods.items", audit=True)["ods.items"].results

    site.source(NEGATIVE.format(7))
    site.sync()
    assert site.days("held") == {("ods.items", DAY[1])}
    assert site.rows(rejects) == [(DAY[1], "6", "-1.00")]

    site.source("DELETE FROM items WHERE price < 0")
    site.sync()
    assert site.rows(rejects) == []
    shop.assert_right(site)


@pytest.mark.parametrize("quantity", ["quantity", "quantity::integer AS quantity"])
def test_a_value_that_does_not_cast_is_a_reject_with_its_column_and_raw_value(site, quantity):
    shop.create(site, ods__orders="on_failure: {values_cast: {quarantine: 0.5}}")
    file = site.folder / "sql/ods/orders.sql"
    file.write_text(file.read_text().replace("quantity FROM", f"{quantity} FROM"))
    site.source("UPDATE orders SET quantity = '1,5' WHERE id = 6")
    site.sync()
    assert site.rows("SELECT content ->> 'id', bad_column, raw_value FROM dq.rejects") == [("6", "quantity", "1,5")]
    assert site.value("SELECT count(*) FROM ods.orders") == 19
    site.source("DELETE FROM orders WHERE id = 6; DELETE FROM items WHERE order_id = 6")
    site.sync()
    assert site.rows("SELECT * FROM dq.rejects") == []


def test_an_acceptance_releases_that_data_only(loaded_shop):
    site = loaded_shop
    site.source(NEGATIVE.format(6))
    site.sync()
    site.dwh("accept", "ods.items", DAY[1], "--reason", "A refund; it's right")
    site.sync()
    shop.assert_right(site)
    assert site.rows("SELECT day, check_name, reason FROM dq.acceptances") == [
        (DAY[1], "price_is_not_negative", "A refund; it's right")
    ]
    assert not site.run("ods.items", days=[DAY[1]])["ods.items"].failures
    assert not site.run("ods.items", audit=True)["ods.items"].failures

    site.source("UPDATE items SET price = -2 WHERE price < 0")
    site.sync()
    assert site.days("held") == {("ods.items", DAY[1])}
    assert site.value("SELECT min(price) FROM ods.items") == -1


def test_an_emptied_source_is_obeyed_once_accepted(loaded_shop):
    site = loaded_shop
    site.source("TRUNCATE items")
    site.sync()
    accept_held(Project.open(), "stg.items", [], "Purged on purpose")
    site.sync()
    shop.assert_right(site)


def test_what_is_not_held_or_cannot_be_stored_is_not_accepted(loaded_shop):
    site = loaded_shop
    site.source("INSERT INTO items VALUES (6, 1, 5)")
    site.sync()
    with pytest.raises(UsageError, match="unique_key, which cannot be accepted"):
        accept_held(Project.open(), "stg.items", [], "Why not")
    with pytest.raises(UsageError, match=f"stg.items, {DAY[0]} is not held"):
        accept_held(Project.open(), "stg.items", [DAY[0]], "Why not")


def test_personal_values_are_masked_downstream_too(site):
    shop.create(site, ods__orders="checks: {small: quantity < 5}").source(
        "UPDATE orders SET customer = 'Secret Person', quantity = '7' WHERE id = 6"
    )
    [failure] = site.run()["ods.orders"].failures
    stored = site.value("SELECT r::text FROM dq.results AS r WHERE status = 'failed'")
    assert "***" in stored
    assert "Secret" not in stored + failure


@pytest.mark.parametrize(("policy", "status"), [("warn", "warned"), ("{quarantine: 0.5}", "quarantined")])
def test_an_orphan_that_was_let_through_is_cleared_when_its_parent_arrives(site, policy, status):
    small = "key: [id]\ncolumns: {id: integer}\n*/ SELECT id FROM ods.orders WHERE quantity < 50"
    refer = f"references: [{{table: dim.small, columns: [order_id]}}]\non_failure: {{no_orphans: {policy}}}"
    shop.create(site, dim__small=small, ods__items=refer).source("UPDATE orders SET quantity = '99' WHERE id = 6")
    site.sync()
    assert results(site, "ods.items") == {("no_orphans", DAY[1]): status}
    site.source("UPDATE orders SET quantity = '1'")
    site.sync()
    assert results(site, "ods.items") == {}
    shop.assert_right(site)


def test_a_day_that_stays_held_does_not_stop_the_runs_of_a_busy_source(loaded_shop):
    site = loaded_shop
    site.source(NEGATIVE.format(6))
    site.run()
    for price in (1000, 2000):
        site.source("UPDATE items SET price = %s WHERE order_id > 16", price)
        site.run()
        assert site.value("SELECT revenue FROM dm.daily WHERE day = %s", DAY[4]) == 8 * price
    assert site.days("held") == {("ods.items", DAY[1])}


def test_a_fault_that_was_excused_is_held_once_there_is_nothing_to_wait_for(site):
    priced = """
        key: [order_id, line]
        partition: day
        columns: {order_id: integer, line: integer, day: date, price: numeric}
        checks: {cheap: "SELECT p.day FROM dm.priced AS p JOIN ods.orders AS o ON o.id = p.order_id WHERE p.price > 1000"}
        */ SELECT order_id, line, day, price FROM ods.items"""
    shop.loaded(site, dm__priced=priced).source(
        "UPDATE items SET price = 5000 WHERE order_id = 1; UPDATE orders SET placed_at = placed_at + '1 minute' WHERE id = 9"
    )
    site.sync("stg.orders", "stg.items", "ods.items", "dm.priced")
    assert site.days("waiting") == {("dm.priced", DAY[0])}
    site.sync()
    assert (site.days("held"), site.days("waiting")) == ({("dm.priced", DAY[0])}, set())


def test_a_value_that_does_not_cast_is_never_published_as_null(loaded_shop):
    site = loaded_shop
    site.source("UPDATE orders SET quantity = 'abc' WHERE id = 1")
    site.sync()
    with pytest.raises(UsageError, match="values_cast, which cannot be accepted"):
        accept_held(Project.open(), "ods.orders", [], "Why not")


def test_an_error_of_the_database_shows_no_value(site):
    shop.create(site, dm__odd="key: [n]\ncolumns: {n: integer}\n*/ SELECT customer::integer + id AS n FROM ods.orders")
    with pytest.raises(DwhError, match=r"dm\.odd: .*invalid input syntax for (type )?integer: \*\*\*$"):
        site.sync()


def test_marts_keep_their_last_good_state_while_the_fact_waits(airline):
    revenue = (
        "SELECT sum(total_revenue) FROM dm.sales_report UNION ALL SELECT sum(total_revenue) FROM dm.route_performance"
    )
    before = airline.rows(revenue)
    airline.source("DELETE FROM bookings.flights WHERE flight_id = (SELECT max(flight_id) FROM bookings.segments)")
    airline.sync(*BOOKINGS)
    assert {table for table, _ in airline.days("held")} == {"stg.segments"}
    assert airline.rows(revenue) == before
