from datetime import date
from decimal import Decimal

import pytest

from dwh_assets.demo import source
from tests import oracle
from tests.conftest import database
from tests.site import run_sql

# Ann flies twice on a route with four seats, late on the last day of January; Bob's second flight has no route version.
SMALL_SOURCE = """
    SET search_path = bookings;
    SET timezone = 'UTC';
    TRUNCATE seats, routes, flights, bookings, tickets, segments, boarding_passes;
    INSERT INTO seats SELECT 'S10', n || 'A', 'Economy' FROM generate_series(1, 4) AS n;
    INSERT INTO routes VALUES ('R1', '[2026-01-01,2026-02-01)', 'NAN', 'NUL', 'S10', '{5,6}', '23:00', '1 hour');
    INSERT INTO flights VALUES
        (1, 'R1', 'Arrived', '2026-01-30 23:00', '2026-01-31 00:00'),
        (2, 'R1', 'On Time', '2026-01-31 23:00', '2026-02-01 00:00'),
        (3, 'R1', 'Scheduled', '2026-02-06 23:00', '2026-02-07 00:00');
    INSERT INTO bookings VALUES ('A', '2026-01-02', 70), ('B', '2026-01-03', 5);
    INSERT INTO tickets VALUES
        ('3', 'A', 'ann', 'Ann Old', true), ('2', 'A', 'bob', 'Bob', true), ('1', 'B', 'ann', 'Ann New', true);
    INSERT INTO segments VALUES
        ('3', 1, 'Economy', 10), ('2', 1, 'Economy', 20), ('2', 3, 'Economy', 40), ('1', 2, 'Comfort', 5);
    INSERT INTO boarding_passes VALUES ('3', 1, '1A', 1, '2026-01-30 22:30'), ('1', 2, '1A', NULL, NULL);
"""


@pytest.fixture
def small(server_dsn):
    with database(server_dsn) as dsn:
        source.create(dsn, days=1, bookings_per_day=1, last_day=date(2026, 1, 1))
        run_sql(dsn, SMALL_SOURCE)
        yield dsn


def test_marts_agree_with_a_case_small_enough_to_work_out(small):
    def values(table, timezone="UTC"):
        return [tuple(row.values()) for row in oracle.expected_rows(small, table, timezone)]

    friday, saturday = date(2026, 1, 30), date(2026, 1, 31)
    assert values("dm.sales_report") == [
        (friday, "NAN", "NUL", "Economy", "Nadi", "Nulato", 2, 1, 30, 15, 10, 20, Decimal("0.5")),
        (saturday, "NAN", "NUL", "Comfort", "Nadi", "Nulato", 1, 0, 5, 5, 5, 5, 0),
    ]
    assert values("dm.airport_traffic")[:2] == [(friday, "NAN", 1, 1, 30, 0, 0, 0), (friday, "NUL", 0, 0, 0, 1, 1, 30)]
    assert values("dm.route_performance") == [("R1", friday, saturday, 2, 3, 1, 35, Decimal("0.375"))]
    assert values("dm.monthly_overview", "Asia/Tokyo") == [
        (date(2026, 1, 1), "S10", 1, 2, 1, 30, Decimal("0.5"), 2),
        (date(2026, 2, 1), "S10", 1, 1, 0, 5, Decimal("0.25"), 1),
    ]
    assert values("dm.passenger_loyalty") == [
        ("ann", "Ann New", "Comfort", friday, saturday, 2, 2, 1, 15, 1),
        ("bob", "Bob", "Economy", friday, date(2026, 2, 6), 1, 2, 0, 60, 1),
    ]


@pytest.mark.parametrize(
    ("damage", "report"),
    [
        ("UPDATE ods.segments SET price = 40.001 WHERE flight_id = 3", r"missing +\(2,3,.*\n.*unexpected.*40\.001"),
        ("UPDATE ods.segments SET deleted_ind = true WHERE flight_id = 3", r"missing +\(2,3,"),
        ("INSERT INTO ods.segments SELECT * FROM ods.segments WHERE flight_id = 3", r"unexpected \(2,3,"),
    ],
)
def test_a_difference_names_the_table_and_the_row(small, damage, report):
    run_sql(
        small,
        """
        CREATE SCHEMA ods;
        CREATE TABLE ods.segments AS
        SELECT ticket_no, flight_id, fare_conditions, price::numeric(12, 3), false AS deleted_ind FROM bookings.segments
        """,
    )
    oracle.assert_warehouse_matches(small, small, tables=["ods.segments"])
    run_sql(small, damage)
    with pytest.raises(AssertionError, match=rf"(?s)ods\.segments differs.*{report}"):
        oracle.assert_warehouse_matches(small, small, tables=["ods.segments"])
