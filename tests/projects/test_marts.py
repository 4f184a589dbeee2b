"""The marts that are nothing but a table file, against values worked out from the source."""

from collections import Counter, defaultdict

from dwh_assets.demo import source

MARTS = ["+dm.booking_lead_time", "+dm.audiences"]
SEGMENTS = """
SELECT t.passenger_id, b.book_ref, b.book_date::date,
    f.scheduled_departure, r.departure_airport, s.fare_conditions, s.price
FROM bookings.segments AS s
JOIN bookings.tickets AS t USING (ticket_no)
JOIN bookings.bookings AS b USING (book_ref)
JOIN bookings.flights AS f USING (flight_id)
JOIN bookings.routes AS r ON r.route_no = f.route_no AND r.validity @> f.scheduled_departure
ORDER BY f.scheduled_departure, r.departure_airport
"""


def assert_marts_are_right(site):
    prices, trips = defaultdict(list), defaultdict(list)
    for passenger, booking, booked, departs, airport, cabin, price in site.source(SEGMENTS):
        prices[booked, (departs.date() - booked).days].append(price)
        trips[passenger].append((booking, airport, cabin, price))
    lead_times = site.rows(
        "SELECT book_date, days_before_departure, tickets_sold, total_revenue FROM dm.booking_lead_time"
    )
    assert set(lead_times) == {(*key, len(sold), sum(sold)) for key, sold in prices.items()}

    tags, audiences = set(), set()
    for passenger, segments in trips.items():
        bookings, airports, cabins, paid = zip(*segments, strict=True)
        tier = ["low", "medium", "high"][(sum(paid) >= 30_000) + (sum(paid) >= 100_000)]
        cabin, frequent = Counter(sorted(cabins)).most_common(1)[0][0], len(set(bookings)) >= 3
        own = {"spend_tier": tier, "favorite_cabin": cabin, "home_airport": Counter(airports).most_common(1)[0][0]}
        tags |= {(passenger, *tag) for tag in [*own.items(), *[("frequent_flyer", "yes")] * frequent]}
        rules = {
            "high_spenders": tier == "high",
            "business_travellers": cabin == "Business",
            "upgrade_candidates": frequent and cabin == "Economy",
        }
        audiences |= {(name, passenger) for name, holds in rules.items() if holds}
    assert audiences
    assert set(site.rows("SELECT passenger_id, tag, value FROM dm.passenger_tags")) == tags
    assert set(site.rows("SELECT audience, passenger_id FROM dm.audiences")) == audiences


def test_lead_times_tags_and_audiences_follow_the_source(airline):
    airline.sync(*MARTS)
    assert_marts_are_right(airline)
    source.advance(airline.source_dsn)
    airline.source("""
        UPDATE bookings.tickets SET passenger_id = (SELECT min(passenger_id) FROM bookings.tickets)
        WHERE ticket_no IN (SELECT ticket_no FROM bookings.tickets ORDER BY md5(ticket_no) LIMIT 9);
        UPDATE bookings.flights
        SET scheduled_departure = scheduled_departure + interval '25 hours',
            scheduled_arrival = scheduled_arrival + interval '25 hours'
        WHERE flight_id = (SELECT max(flight_id) FROM bookings.segments WHERE flight_id % 7 = 0);
    """)
    assert not any(outcome.failures for outcome in airline.sync(*MARTS).values())
    assert_marts_are_right(airline)
