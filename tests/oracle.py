"""What the warehouse should hold, worked out from the source alone.

These queries share nothing with the table files, so a mistake has to be made twice to go unnoticed. They assume a
source without orphans, and take dates in the session's time zone. What runs on the warehouse keeps to PostgreSQL 9.4,
for Greenplum 6.
"""

from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import dataclass

import psycopg2

BUCKETS_SHOWN = 5
ROWS_SHOWN = 5


@dataclass(frozen=True)
class Expectation:
    """Two queries with the same column names. Numbers are compared by value, the other columns as text."""

    key: str
    others: str
    numbers: str
    source: str
    warehouse: str

    @property
    def columns(self):
        return f"{self.key} {self.others} {self.numbers}".split()

    @property
    def row_as_text(self):
        # Wide enough to tell a rounded number from one that was left unrounded.
        numbers = self.numbers.split()
        values = [f"{name}::numeric(38, 10)" if name in numbers else f"{name}::text" for name in self.columns]
        return f"ROW({', '.join(values)})::text"

    @property
    def bucket(self):
        """By key, so that a wrong row and the row expected in its place are fetched together."""
        return f"left(md5(ROW({', '.join(self.key.split())})::text), 3)"


SALES = """
    SELECT
        s.ticket_no, s.flight_id, s.fare_conditions, s.price, t.passenger_id, b.book_ref,
        b.book_date::date AS book_date, f.scheduled_departure::date AS flight_date,
        r.route_no, lower(r.validity) AS valid_from, r.departure_airport, r.arrival_airport, r.airplane_code,
        p.seat_no, p.boarding_time IS NOT NULL AS is_boarded
    FROM bookings.segments AS s
    JOIN bookings.tickets AS t ON t.ticket_no = s.ticket_no
    JOIN bookings.bookings AS b ON b.book_ref = t.book_ref
    JOIN (
        bookings.flights AS f
        LEFT JOIN bookings.routes AS r ON r.route_no = f.route_no AND r.validity @> f.scheduled_departure
    ) ON f.flight_id = s.flight_id
    LEFT JOIN bookings.boarding_passes AS p ON p.ticket_no = s.ticket_no AND p.flight_id = s.flight_id
"""

# A key that leads to no dimension row must not pass for a key that is rightly NULL.
FACT = """
    SELECT
        f.ticket_no, f.flight_id, tariff.fare_conditions, f.price, passenger.passenger_id, f.book_ref, f.book_date,
        calendar.date AS flight_date, route.route_no, route.valid_from, origin.airport_code AS departure_airport,
        destination.airport_code AS arrival_airport, airplane.airplane_code, f.seat_no, f.is_boarded,
        coalesce(f.route_sk, f.departure_airport_sk, f.arrival_airport_sk, f.airplane_sk) IS NOT NULL AS has_route
    FROM fact.flight_sales AS f
    LEFT JOIN dim.calendar AS calendar ON calendar.calendar_sk = f.calendar_sk
    LEFT JOIN dim.airports AS origin ON origin.airport_sk = f.departure_airport_sk
    LEFT JOIN dim.airports AS destination ON destination.airport_sk = f.arrival_airport_sk
    LEFT JOIN dim.airplanes AS airplane ON airplane.airplane_sk = f.airplane_sk
    LEFT JOIN dim.routes AS route ON route.route_sk = f.route_sk
    LEFT JOIN dim.tariffs AS tariff ON tariff.tariff_sk = f.tariff_sk
    LEFT JOIN dim.passengers AS passenger ON passenger.passenger_sk = f.passenger_sk
"""

# OFFSET 0 keeps the filter out of the joins. Pushed in, it leads the planner to expect few rows and loop over them.
ROUTED = f"SELECT * FROM ({SALES} OFFSET 0) AS sales WHERE route_no IS NOT NULL"

FLIGHTS = f"""
    SELECT
        flight_id, flight_date, route_no, airplane_code, count(*) AS tickets, sum(is_boarded::int) AS boarded,
        sum(price) AS revenue,
        count(*)::numeric / nullif(
            (SELECT count(*) FROM bookings.seats WHERE seats.airplane_code = routed.airplane_code), 0
        ) AS load_factor
    FROM ({ROUTED}) AS routed
    GROUP BY flight_id, flight_date, route_no, airplane_code
"""

FLIGHT_TOTALS = """
    count(*) AS total_flights, sum(tickets) AS total_tickets, sum(boarded) AS total_boarded,
    sum(revenue) AS total_revenue, round(avg(load_factor), 4) AS avg_load_factor
"""

SALES_REPORT = f"""
    SELECT
        flight_date, departure_airport AS departure_airport_code, arrival_airport AS arrival_airport_code,
        fare_conditions,
        (SELECT city ->> 'en' FROM bookings.airports_data WHERE airport_code = departure_airport) AS departure_city,
        (SELECT city ->> 'en' FROM bookings.airports_data WHERE airport_code = arrival_airport) AS arrival_city,
        count(*) AS tickets_sold, sum(is_boarded::int) AS passengers_boarded, sum(price) AS total_revenue,
        round(avg(price), 2) AS avg_price, min(price) AS min_price, max(price) AS max_price,
        round(avg(is_boarded::int), 4) AS boarding_rate
    FROM ({ROUTED}) AS routed
    GROUP BY flight_date, departure_airport, arrival_airport, fare_conditions
"""

AIRPORT_TRAFFIC = f"""
    SELECT
        flight_date AS traffic_date, airport_code,
        count(DISTINCT flight_id) FILTER (WHERE leaves) AS departures_flights,
        count(*) FILTER (WHERE leaves AND is_boarded) AS departures_passengers,
        sum(CASE WHEN leaves THEN price ELSE 0 END) AS departures_revenue,
        count(DISTINCT flight_id) FILTER (WHERE NOT leaves) AS arrivals_flights,
        count(*) FILTER (WHERE NOT leaves AND is_boarded) AS arrivals_passengers,
        sum(CASE WHEN leaves THEN 0 ELSE price END) AS arrivals_revenue
    FROM ({ROUTED}) AS routed,
        LATERAL (VALUES (departure_airport, true), (arrival_airport, false)) AS ends (airport_code, leaves)
    GROUP BY flight_date, airport_code
"""

ROUTE_PERFORMANCE = f"""
    SELECT route_no, {FLIGHT_TOTALS}, min(flight_date) AS first_flight_date, max(flight_date) AS last_flight_date
    FROM ({FLIGHTS}) AS flights
    GROUP BY route_no
"""

MONTHLY_OVERVIEW = f"""
    SELECT *
    FROM (
        SELECT date_trunc('month', flight_date::timestamp)::date AS month, airplane_code, {FLIGHT_TOTALS}
        FROM ({FLIGHTS}) AS flights
        GROUP BY month, airplane_code
    ) AS totals
    JOIN (
        SELECT
            date_trunc('month', flight_date::timestamp)::date AS month, airplane_code,
            count(DISTINCT passenger_id) AS unique_passengers
        FROM ({ROUTED}) AS routed
        GROUP BY month, airplane_code
    ) AS people USING (month, airplane_code)
"""

PASSENGER_LOYALTY = f"""
    WITH sales AS ({SALES})
    SELECT *
    FROM (
        SELECT
            passenger_id, count(DISTINCT book_ref) AS total_bookings, count(*) AS total_flights,
            sum(is_boarded::int) AS total_boarded, sum(price) AS total_spent, count(DISTINCT route_no) AS unique_routes,
            min(flight_date) AS first_flight_date, max(flight_date) AS last_flight_date
        FROM sales
        GROUP BY passenger_id
    ) AS totals
    JOIN (
        SELECT DISTINCT ON (passenger_id) passenger_id, fare_conditions AS favorite_fare_conditions
        FROM sales
        GROUP BY passenger_id, fare_conditions
        ORDER BY passenger_id, count(*) DESC, fare_conditions
    ) AS favorites USING (passenger_id)
    JOIN (
        SELECT DISTINCT ON (passenger_id) passenger_id, passenger_name
        FROM bookings.tickets
        JOIN bookings.bookings USING (book_ref)
        ORDER BY passenger_id, book_date DESC, ticket_no DESC
    ) AS names USING (passenger_id)
"""

# The text of a float depends on the server's version, so a point is compared as two numbers.
COORDINATES = "coordinates[0] AS longitude, coordinates[1] AS latitude"

AIRPORTS = f"""
    SELECT
        airport_code, airport_name ->> 'en' AS airport_name, airport_name ->> 'ru' AS airport_name_ru,
        city ->> 'en' AS city, city ->> 'ru' AS city_ru, country ->> 'en' AS country, country ->> 'ru' AS country_ru,
        timezone, {COORDINATES}
    FROM bookings.airports_data
"""

AIRPLANES = """
    SELECT airplane_code, model ->> 'en' AS model, model ->> 'ru' AS model_ru, range, speed FROM bookings.airplanes_data
"""


def _ods(table, key, others, numbers="", source=None):
    source = source or f"SELECT * FROM bookings.{table}"
    return {
        f"ods.{table}": Expectation(key, others, numbers, source, f"SELECT * FROM ods.{table} WHERE NOT deleted_ind")
    }


def _mart(table, key, others, numbers, source):
    return {f"dm.{table}": Expectation(key, others, numbers, source, f"SELECT * FROM dm.{table}")}


EXPECTATIONS = {
    "ods.airports": Expectation(
        "airport_code",
        "airport_name airport_name_ru city city_ru country country_ru timezone",
        "longitude latitude",
        AIRPORTS,
        f"SELECT *, {COORDINATES} FROM ods.airports WHERE NOT deleted_ind",
    ),
    **_ods("airplanes", "airplane_code", "model model_ru", "range speed", AIRPLANES),
    **_ods("seats", "airplane_code seat_no", "fare_conditions"),
    **_ods(
        "routes",
        "route_no validity",
        "departure_airport arrival_airport airplane_code days_of_week scheduled_time duration",
    ),
    **_ods(
        "flights",
        "flight_id",
        "route_no status scheduled_departure scheduled_arrival actual_departure actual_arrival",
    ),
    **_ods("bookings", "book_ref", "book_date", "total_amount"),
    **_ods("tickets", "ticket_no", "book_ref passenger_id passenger_name outbound"),
    **_ods("segments", "ticket_no flight_id", "fare_conditions", "price"),
    **_ods("boarding_passes", "ticket_no flight_id", "seat_no boarding_no boarding_time"),
    "fact.flight_sales": Expectation(
        "ticket_no flight_id",
        "book_ref book_date flight_date passenger_id fare_conditions has_route route_no valid_from "
        "departure_airport arrival_airport airplane_code seat_no is_boarded",
        "price",
        f"SELECT *, route_no IS NOT NULL AS has_route FROM ({SALES}) AS sales",
        FACT,
    ),
    **_mart(
        "sales_report",
        "flight_date departure_airport_code arrival_airport_code fare_conditions",
        "departure_city arrival_city",
        "tickets_sold passengers_boarded total_revenue avg_price min_price max_price boarding_rate",
        SALES_REPORT,
    ),
    **_mart(
        "airport_traffic",
        "traffic_date airport_code",
        "",
        "departures_flights departures_passengers departures_revenue "
        "arrivals_flights arrivals_passengers arrivals_revenue",
        AIRPORT_TRAFFIC,
    ),
    **_mart(
        "route_performance",
        "route_no",
        "first_flight_date last_flight_date",
        "total_flights total_tickets total_boarded total_revenue avg_load_factor",
        ROUTE_PERFORMANCE,
    ),
    **_mart(
        "monthly_overview",
        "month airplane_code",
        "",
        "total_flights total_tickets total_boarded total_revenue avg_load_factor unique_passengers",
        MONTHLY_OVERVIEW,
    ),
    **_mart(
        "passenger_loyalty",
        "passenger_id",
        "passenger_name favorite_fare_conditions first_flight_date last_flight_date",
        "total_bookings total_flights total_boarded total_spent unique_routes",
        PASSENGER_LOYALTY,
    ),
}


def expected_rows(source_dsn, table, timezone="UTC"):
    """The rows that a table should hold, as dictionaries in the order of its key."""
    expectation = EXPECTATIONS[table]
    columns, key = expectation.columns, expectation.key.split()
    with _reading(source_dsn, timezone) as source:
        source.execute(f"SELECT {', '.join(columns)} FROM ({expectation.source}) AS t ORDER BY {', '.join(key)}")
        return [dict(zip(columns, row, strict=True)) for row in source]


def assert_warehouse_matches(source_dsn, warehouse_dsn, timezone="UTC", tables=None):
    """Compare the named tables (such as "dm.sales_report"; all by default) as multisets of rows."""
    __tracebackhide__ = True
    with _reading(source_dsn, timezone) as source, _reading(warehouse_dsn, timezone) as warehouse:
        reports = [_difference(table, source, warehouse) for table in (EXPECTATIONS if tables is None else tables)]
    if any(reports):
        raise AssertionError("\n\n".join(filter(None, reports)))


def _difference(table, source, warehouse):
    expectation = EXPECTATIONS[table]
    expected = _fingerprints(source, expectation, expectation.source)
    found = _fingerprints(warehouse, expectation, expectation.warehouse)
    buckets = sorted({bucket for bucket, _, _ in expected ^ found})[:BUCKETS_SHOWN]
    if not buckets:
        return None
    expected_sample = _rows(source, expectation, expectation.source, buckets)
    found_sample = _rows(warehouse, expectation, expectation.warehouse, buckets)
    return "\n".join(
        [
            f"{table} differs from the source: {sum(rows for _, rows, _ in found)} rows, "
            f"{sum(rows for _, rows, _ in expected)} expected. Some differences:",
            f"  columns    ({','.join(expectation.columns)})",
            *(f"  missing    {row}" for row in sorted(expected_sample - found_sample)[:ROWS_SHOWN]),
            *(f"  unexpected {row}" for row in sorted(found_sample - expected_sample)[:ROWS_SHOWN]),
        ]
    )


def _fingerprints(cursor, expectation, query):
    cursor.execute(f"""
        SELECT {expectation.bucket}, count(*), sum(('x' || left(md5({expectation.row_as_text}), 15))::bit(60)::bigint)
        FROM ({query}) AS t
        GROUP BY 1
    """)
    return set(cursor)


def _rows(cursor, expectation, query, buckets):
    cursor.execute(
        f"SELECT {expectation.row_as_text} FROM ({query}) AS t WHERE {expectation.bucket} = ANY(%s)", [buckets]
    )
    return Counter(row for (row,) in cursor)


@contextmanager
def _reading(dsn, timezone):
    with closing(psycopg2.connect(dsn, client_encoding="UTF8")) as connection, connection.cursor() as cursor:
        connection.set_session(isolation_level="REPEATABLE READ", readonly=True)
        cursor.execute(
            "SET LOCAL timezone = %s; SET LOCAL datestyle = ISO; SET LOCAL intervalstyle = postgres", [timezone]
        )
        yield cursor
