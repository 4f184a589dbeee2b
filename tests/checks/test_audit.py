"""`dwh check`: what is published, against a build from scratch and against the live source."""

from dwh_assets.demo import source
from tests import shop
from tests.conftest import BOOKINGS
from tests.shop import DAY, results


def test_the_four_ways_in_which_ods_can_differ_from_stg(loaded_shop):
    site = loaded_shop
    site.source("DELETE FROM items WHERE order_id = 4 AND line = 1")
    site.sync()
    site.rows(
        "DELETE FROM ods.items WHERE order_id = 1; UPDATE ods.items SET price = 7 WHERE order_id = 2 AND line = 1;"
        "UPDATE ods.items SET deleted_ind = NOT deleted_ind WHERE order_id IN (3, 4)"
    )
    before = site.rows("SELECT * FROM ods.items ORDER BY 1, 2"), site.rows("SELECT * FROM meta.days ORDER BY 1, 2")
    assert "Run dwh sync, which rebuilds" in site.dwh("check", status=1).stderr
    assert site.value(
        "SELECT figures FROM dq.results WHERE table_name = 'ods.items' AND check_name = 'matches_select' AND day = %s",
        DAY[0],
    ) == {
        "missing": 2,
        "different": 1,
        "wrongly marked deleted": 3,
        "wrongly not marked": 1,
    }
    assert results(site, "dm.daily", "audit") == {("matches_select", DAY[0]): "failed"}
    assert (
        site.rows("SELECT * FROM ods.items ORDER BY 1, 2"),
        site.rows("SELECT * FROM meta.days ORDER BY 1, 2"),
    ) == before
    site.run(days=[DAY[0]])
    assert site.rows("SELECT message FROM dq.results WHERE status <> 'passed'") == []


def test_an_edited_extract_is_wrong_and_a_changed_source_is_due(loaded_shop):
    site = loaded_shop
    site.source("UPDATE orders SET quantity = '2' WHERE id = 20")
    site.rows("UPDATE stg.orders SET customer = 'edited' WHERE id = '1'")
    site.run("stg.orders", audit=True)
    assert results(site, "stg.orders", "audit") == {
        ("matches_select", DAY[0]): "failed",
        ("matches_select", DAY[4]): "due",
        ("count_matches_source", DAY[4]): "due",
    }


def test_a_mart_behind_its_source_is_due_and_a_wrong_one_is_wrong(airline):
    def statuses():
        found = results(airline, "dm.sales_report", "audit")
        return {(day, status) for (check, day), status in found.items() if check == "matches_source"}

    source.advance(airline.source_dsn)
    outcomes = airline.run(*BOOKINGS, audit=True)
    assert [failure for outcome in outcomes.values() for failure in outcome.failures] == []
    assert {status for _, status in statuses()} == {"due"}

    [(day, part)] = airline.rows("SELECT day, part FROM dq.comparisons WHERE warehouse = source ORDER BY 1, 2 LIMIT 1")
    airline.rows(
        "UPDATE dm.sales_report SET total_revenue = total_revenue + 9000000"
        " WHERE flight_date = %s AND departure_airport_code || ', ' || arrival_airport_code = %s",
        day,
        part,
    )
    airline.run("dm.sales_report", audit=True)
    assert {day for day, status in statuses() if status == "failed"} == {day}
    wrong = "SELECT day, part, measure FROM dq.comparisons WHERE warehouse IS DISTINCT FROM source AND NOT is_due"
    assert airline.rows(wrong) == [(day, part, "total_revenue")]
    assert airline.rows("SELECT sum(source) FROM dq.comparisons WHERE measure = 'total_revenue'") == airline.source(
        "SELECT sum(price) FROM bookings.segments"
    )


def test_a_load_is_held_when_it_parts_from_the_source_by_more_than_agreed(site):
    def mart(share, amount):
        return f"""
        key: [day]
        partition: day
        matches_source:
          source: shop
          sums: [revenue]
          within_share: {share}
          within_amount: {amount}
          select: SELECT placed_at::date AS day, price AS revenue FROM items JOIN orders ON id = order_id
        columns: {{day: date, revenue: numeric}}
        */ SELECT day, sum(price) AS revenue FROM ods.items WHERE order_id <> 6 GROUP BY day"""

    # Order 6 is 123 of 4,260: just under three per cent.
    shop.loaded(site, dm__strict=mart(0.01, 122), dm__by_share=mart(0.03, 0), dm__by_amount=mart(0, 123))
    assert site.days("held") == {("dm.strict", DAY[1])}
    assert "revenue of 2025-03 is 4,137.00 here and 4,260.00 in the source" in site.value(
        "SELECT message FROM dq.findings"
    )
    site.run("dm.strict", days=[DAY[4]])
    assert site.days("held") == {("dm.strict", DAY[1])}
    site.source("UPDATE items SET price = price + 1 WHERE order_id = 20")
    site.run("dm.strict", days=[DAY[4]])
    assert site.rows("SELECT revenue FROM dm.strict WHERE day = %s", DAY[1]) == []
    site.sync()
    assert site.days("held") == {("dm.strict", DAY[1])}
