"""What only the warehouse still has is not given up to a source that forgets it, or to another database."""

from datetime import UTC, datetime, timedelta

import pytest

from dwh_assets.project import Project
from dwh_assets.upkeep.acceptance import accept_held
from tests import shop
from tests.conftest import database
from tests.shop import DAY
from tests.site import run_sql

# Six days of twelve orders, two hours apart, each with one item.
FILL = """
TRUNCATE orders, items;
INSERT INTO orders SELECT n, %s::timestamptz + (n - 1) * interval '2 hours', 'c', '1' FROM generate_series(1, 72) AS n;
INSERT INTO items SELECT id, 1, 10 FROM orders
"""
REVENUE = "SELECT sum(revenue) FROM dm.daily"


def loaded(site, **more):
    shop.create(site, **more).source(FILL, f"{DAY[0]} 00:00+00")
    site.sync()
    return site


def delete(site, where):
    site.source(f"DELETE FROM orders WHERE {where}; DELETE FROM items WHERE order_id NOT IN (SELECT id FROM orders)")


def keeps_days(last_forgotten):
    return f"source_keeps_days: {(datetime.now(UTC).date() - last_forgotten).days}"


def accept_all(site):
    while held := site.days("held"):
        accept_held(Project.open(), min(held)[0], [], "It is right.")
        site.sync()


@pytest.mark.parametrize(
    ("gone", "held"),
    [("id BETWEEN 25 AND 36", [2]), ("id <= 15", [0, 1]), ("id BETWEEN 25 AND 35", [])],
    ids=["a day in the middle", "a purge that ends within a day", "all but one row of a day"],
)
def test_a_closed_day_that_loses_all_its_rows_is_held_until_accepted(site, gone, held):
    delete(loaded(site), gone)
    site.sync()
    assert site.days("held") == {("stg.orders", DAY[n]) for n in held}
    if held:
        assert site.value(REVENUE) == 720
        reason = site.value("SELECT reason FROM meta.days WHERE state = 'held'")
        assert "dwh accept stg.orders" in reason
        assert "source_keeps_days" in reason
    accept_all(site)
    shop.assert_right(site)


def test_what_ages_out_of_the_source_stays_and_all_else_follows(site):
    delete(loaded(site), "id <= 15")
    site.sync()
    shop.define(site, stg__orders=keeps_days(DAY[1]))
    site.source("UPDATE items SET price = 11 WHERE order_id = 16")
    site.source("UPDATE orders SET placed_at = placed_at + interval '3 days' WHERE id = 17")
    delete(site, "id = 30")
    site.sync()
    assert not site.days("held") | site.days("waiting")
    daily = [120, 111, 110, 120, 130, 120]
    assert site.rows("SELECT day, revenue FROM dm.daily ORDER BY 1") == list(zip(DAY, daily, strict=False))

    delete(site, "id <= 20")
    site.sync()
    site.run(days=DAY[:6])
    assert site.value(REVENUE) == sum(daily) - 10
    counted = "SELECT sum(row_count) FROM meta.days WHERE table_name = 'stg.items'"
    assert site.value(counted) == site.value("SELECT count(*) FROM stg.items") == 70
    assert not any(outcome.results for outcome in site.run(audit=True).values())


def test_a_mart_is_compared_with_its_source_only_on_the_days_that_the_source_keeps(site):
    select = "SELECT placed_at::date AS day, price AS revenue FROM items JOIN orders ON id = order_id"
    compared = f"matches_source: {{source: shop, sums: [revenue], select: '{select}'}}"
    delete(loaded(site, stg__orders=keeps_days(DAY[1]), dm__daily=compared), "id <= 15")
    site.source("UPDATE items SET price = 20 WHERE order_id = 72")
    site.sync()
    assert site.value(REVENUE) == 730
    assert not any(outcome.results for outcome in site.run(audit=True).values())


@pytest.fixture
def staging(site, server_dsn):
    loaded(site)
    with database(server_dsn, like=site.source_dsn) as dsn:
        yield dsn


@pytest.mark.parametrize(
    ("change", "days"),
    [
        ("UPDATE orders SET customer = 'test' WHERE id % 5 < 3", ()),
        ("UPDATE orders SET customer = 'test' WHERE id <= 8", DAY[:1]),
        ("INSERT INTO orders SELECT id + 100, placed_at, 'test', '1' FROM orders", ()),
    ],
    ids=["updates", "a backfill of one day", "inserts"],
)
def test_a_large_change_from_another_database_is_held(site, staging, monkeypatch, change, days):
    run_sql(staging, change)
    with monkeypatch.context() as patch:
        patch.setenv("DWH_SHOP_DSN", staging)
        assert "another database" in site.run(days=days)["stg.orders"].failures[0]
        site.run(days=days)
    assert site.value("SELECT count(*) FROM stg.orders WHERE customer = 'test'") == 0
    site.sync()
    shop.assert_right(site)


@pytest.mark.parametrize("first", ["id = 0", "id = 1", "id > 1"], ids=["no change", "a small one", "an accepted one"])
def test_a_database_that_has_taken_over_is_trusted_from_then_on(site, staging, monkeypatch, first):
    monkeypatch.setenv("DWH_SHOP_DSN", staging)
    run_sql(staging, f"UPDATE orders SET customer = 'first' WHERE {first}")
    site.sync()
    assert bool(site.days("held")) == (first == "id > 1")
    accept_all(site)
    run_sql(staging, "UPDATE orders SET customer = 'second'")
    site.sync()
    assert site.rows("SELECT DISTINCT customer FROM ods.orders") == [("second",)]


@pytest.mark.parametrize("moment", ["2025-03-02 23:59+00", "-infinity", "0044-03-15 BC"])
def test_a_row_before_the_start_date_holds_only_the_rows_without_a_day(loaded_shop, moment):
    site = loaded_shop
    site.source("INSERT INTO orders VALUES (21, %s, 'c', '1'); UPDATE items SET price = 1 WHERE order_id = 2", moment)
    [failure] = site.sync()["stg.orders"].failures
    assert "rows without a day: 1 row fails after_start_date: dated before DWH_START_DATE (id 21)" in failure
    assert site.rows("SELECT DISTINCT price FROM ods.items WHERE order_id = 2") == [(1,)]
    site.source("DELETE FROM orders WHERE id = 21")
    site.sync()
    shop.assert_right(site)


def test_the_start_date_may_be_moved_either_way(loaded_shop, monkeypatch):
    site = loaded_shop
    site.source("UPDATE orders SET placed_at = placed_at - interval '9 days' WHERE id = 1")
    site.sync()
    assert site.days("held")
    for start in (DAY[0] - timedelta(9), DAY[2]):
        monkeypatch.setenv("DWH_START_DATE", str(start))
        site.source("UPDATE items SET price = price + 1")
        site.sync()
        shop.assert_right(site)
