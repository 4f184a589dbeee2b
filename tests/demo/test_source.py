from contextlib import closing
from datetime import date, timedelta

import psycopg2
import pytest

from dwh_assets.demo import source
from resources.embedded.postgres import EmbeddedPostgres
from resources.errors import UsageError

LAST_DAY = date(2026, 2, 3)
TABLES = "airports_data airplanes_data seats routes flights bookings tickets segments boarding_passes"
FLOWN = "flights AS f JOIN routes AS r ON r.route_no = f.route_no AND r.validity @> f.scheduled_departure"
SOLD = "bookings JOIN tickets USING (book_ref) JOIN segments USING (ticket_no) JOIN flights USING (flight_id)"
NOW = f"timestamptz '{LAST_DAY + timedelta(days=1)}'"

ORPHANS = {
    "flight without exactly one route version": """
        SELECT flight_id FROM flights AS f
        LEFT JOIN routes AS r ON r.route_no = f.route_no AND r.validity @> f.scheduled_departure
        GROUP BY flight_id HAVING count(r.route_no) <> 1""",
    "ticket without a booking": "SELECT book_ref FROM tickets EXCEPT SELECT book_ref FROM bookings",
    "segment without a ticket": "SELECT ticket_no FROM segments EXCEPT SELECT ticket_no FROM tickets",
    "segment without a flight": "SELECT flight_id FROM segments EXCEPT SELECT flight_id FROM flights",
    "pass without a segment": """
        SELECT ticket_no, flight_id FROM boarding_passes EXCEPT SELECT ticket_no, flight_id FROM segments""",
}

NEVER = ORPHANS | {
    "total that differs from the segments": """
        SELECT book_ref FROM bookings LEFT JOIN tickets USING (book_ref) LEFT JOIN segments USING (ticket_no)
        GROUP BY book_ref HAVING total_amount IS DISTINCT FROM sum(price)""",
    "ticket without one to four segments": """
        SELECT ticket_no FROM tickets LEFT JOIN segments USING (ticket_no)
        GROUP BY ticket_no HAVING count(flight_id) NOT BETWEEN 1 AND 4""",
    "booking not 1 to 60 days ahead": f"""
        SELECT book_ref FROM {SOLD} WHERE scheduled_departure - book_date NOT BETWEEN '1 day' AND '60 days'""",
    "oversold cabin": f"""
        SELECT flight_id FROM {FLOWN} JOIN segments AS s USING (flight_id)
        GROUP BY flight_id, r.airplane_code, s.fare_conditions
        HAVING count(*) > (
            SELECT count(*) FROM seats WHERE (airplane_code, fare_conditions) = (r.airplane_code, s.fare_conditions)
        )""",
    "seat outside the cabin paid for": f"""
        SELECT airplane_code, seat_no, fare_conditions
        FROM {FLOWN} JOIN segments USING (flight_id) JOIN boarding_passes USING (ticket_no, flight_id)
        EXCEPT SELECT airplane_code, seat_no, fare_conditions FROM seats""",
    "legs that do not connect": f"""
        SELECT ticket_no FROM (
            SELECT ticket_no, departure_airport, scheduled_departure,
                lag(arrival_airport) OVER legs AS came_to, lag(scheduled_arrival) OVER legs AS came_at
            FROM {FLOWN} JOIN segments USING (flight_id) JOIN tickets USING (ticket_no)
            WINDOW legs AS (PARTITION BY book_ref, passenger_id ORDER BY outbound DESC, scheduled_departure)
        ) AS legs WHERE came_to <> departure_airport OR came_at >= scheduled_departure""",
    "arrival before departure": """
        SELECT flight_id FROM flights
        WHERE scheduled_arrival <= scheduled_departure OR actual_arrival <= actual_departure""",
    "flight off its timetable": f"""
        SELECT flight_id FROM {FLOWN}
        WHERE extract(isodow FROM scheduled_departure) <> ALL(days_of_week)
            OR scheduled_departure::time <> scheduled_time""",
    "event in the future": f"""
        SELECT 1 FROM flights WHERE greatest(actual_departure, actual_arrival) >= {NOW}
        UNION ALL SELECT 1 FROM boarding_passes WHERE boarding_time >= {NOW}""",
    "departed segment without a pass": """
        SELECT ticket_no, flight_id FROM segments JOIN flights USING (flight_id) WHERE actual_departure IS NOT NULL
        EXCEPT SELECT ticket_no, flight_id FROM boarding_passes""",
}

SOMETIMES = {
    "returning passenger": "SELECT 1 FROM tickets GROUP BY passenger_id HAVING count(DISTINCT book_ref) > 3",
    "changed name": "SELECT 1 FROM tickets GROUP BY passenger_id HAVING count(DISTINCT passenger_name) > 1",
    "four segments": "SELECT 1 FROM segments GROUP BY ticket_no HAVING count(*) = 4",
    "pass days ahead": f"""
        SELECT 1 FROM boarding_passes JOIN flights USING (flight_id)
        WHERE scheduled_departure > {NOW} + '1 day' AND boarding_no IS NULL""",
    "missed connection": """
        SELECT 1 FROM boarding_passes JOIN flights USING (flight_id)
        WHERE status = 'Arrived' AND boarding_time IS NULL""",
    "past flight without tickets": """
        SELECT flight_id FROM flights WHERE status = 'Arrived' EXCEPT SELECT flight_id FROM segments""",
    "skipped month": """
        SELECT 1 FROM routes GROUP BY route_no
        HAVING sum(upper(validity) - lower(validity)) < max(upper(validity)) - min(lower(validity))""",
    "changed airplane": "SELECT 1 FROM routes GROUP BY route_no HAVING count(DISTINCT airplane_code) > 1",
    "freighter": "SELECT airplane_code FROM routes EXCEPT SELECT airplane_code FROM seats",
    "NAN and NUL": "SELECT 1 FROM routes HAVING array_agg(departure_airport::text) @> '{NAN,NUL}'",
    "booking like a number": "SELECT 1 FROM bookings WHERE book_ref = '0067E1'",
    "apostrophe and accent": "SELECT 1 FROM tickets WHERE passenger_name ~ 'é.*'''",
}


def rows(dsn, statement):
    connection = psycopg2.connect(dsn, options="-c search_path=bookings -c timezone=UTC")
    with closing(connection), connection, connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


def contents(dsn):
    return {table: rows(dsn, f"SELECT t::text FROM {table} AS t ORDER BY 1") for table in TABLES.split()}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = EmbeddedPostgres(tmp_path_factory.mktemp("demo_source"))
    yield server
    server.stop()


@pytest.fixture(scope="module")
def busy(server):
    dsn = server.dsn("busy")
    source.create(dsn, days=28, bookings_per_day=470, last_day=LAST_DAY)
    return dsn


@pytest.mark.parametrize("fault", NEVER)
def test_has_no(busy, fault):
    assert rows(busy, NEVER[fault]) == []


@pytest.mark.parametrize("case", SOMETIMES)
def test_has_a(busy, case):
    assert rows(busy, SOMETIMES[case])


def test_bookings_fill_the_days_in_a_weekly_rhythm_and_flights_reach_sixty_days_further(busy):
    first_day = LAST_DAY - timedelta(days=27)
    per_day = dict(rows(busy, "SELECT book_date::date, count(*) FROM bookings GROUP BY 1"))
    assert sorted(per_day) == [first_day + timedelta(days=n) for n in range(28)]
    assert sum(per_day.values()) == pytest.approx(28 * 470, rel=0.05)
    saturdays, mondays = ([n for day, n in per_day.items() if day.isoweekday() == weekday] for weekday in (6, 1))
    assert max(saturdays) < min(mondays)
    assert rows(busy, "SELECT min(scheduled_departure)::date, max(scheduled_departure)::date FROM flights") == [
        (first_day, LAST_DAY + timedelta(days=60))
    ]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_tiny_source_has_boarded_passengers(server, seed):
    dsn = server.dsn("tiny")
    source.create(dsn, days=6, bookings_per_day=20, last_day=LAST_DAY, seed=seed)
    assert rows(dsn, "SELECT 1 FROM boarding_passes WHERE boarding_time IS NOT NULL")
    assert source.state(dsn) == source.DemoState(date(2026, 1, 29), LAST_DAY, 20, seed)


def test_advancing_equals_creating_more_days_and_only_the_seed_changes_the_rows(server):
    stepped, whole = server.dsn("stepped"), server.dsn("whole")
    source.create(stepped, days=3, bookings_per_day=310, last_day=LAST_DAY - timedelta(days=12))
    assert source.advance(stepped, 12) == LAST_DAY
    source.create(whole, days=15, bookings_per_day=310, last_day=LAST_DAY)
    assert contents(stepped) == contents(whole)
    assert source.state(stepped) == source.state(whole)

    source.create(whole, days=15, bookings_per_day=310, last_day=LAST_DAY, seed=2)
    assert contents(stepped)["segments"] != contents(whole)["segments"]


def test_advancing_after_edits_neither_undoes_them_nor_makes_orphans(server):
    dsn = server.dsn("edited")
    source.create(dsn, days=6, bookings_per_day=100, last_day=LAST_DAY)
    rows(
        dsn,
        """
        DELETE FROM routes WHERE route_no = 'DW0010';
        DELETE FROM flights WHERE flight_id % 5 = 0 OR route_no = 'DW0010';
        DELETE FROM segments WHERE flight_id NOT IN (SELECT flight_id FROM flights) OR ticket_no LIKE '%2';
        DELETE FROM boarding_passes WHERE (ticket_no, flight_id) NOT IN (SELECT ticket_no, flight_id FROM segments);
        UPDATE boarding_passes SET boarding_no = 1 WHERE (flight_id, ticket_no) IN (
            SELECT flight_id, max(ticket_no) FROM boarding_passes GROUP BY flight_id HAVING count(boarding_no) = 0);
        UPDATE segments SET price = 1;
        """,
    )
    edited = rows(dsn, "SELECT * FROM segments ORDER BY ticket_no, flight_id")

    source.advance(dsn, 4)

    after = rows(dsn, "SELECT * FROM segments ORDER BY ticket_no, flight_id")
    assert after[: len(edited)] == edited
    assert len(after) > len(edited)
    assert [name for name, query in ORPHANS.items() if rows(dsn, query)] == []


def test_wrong_calls_are_refused(server):
    dsn = server.dsn("empty")
    with pytest.raises(UsageError, match="at least one day"):
        source.create(dsn, days=0, bookings_per_day=20, last_day=LAST_DAY)
    with pytest.raises(UsageError, match="no demo source"):
        source.advance(dsn)
    with pytest.raises(UsageError, match="one day or more"):
        source.advance(dsn, 0)
    assert source.state(dsn) is None
