/*
description: Sales per flight date, pair of airports and tariff.
key: [flight_date, departure_airport_code, arrival_airport_code, fare_conditions]
partition: flight_date
fresh_within_hours: 26
adds_up:
  adds_up_to_flights:
    sums: [tickets_sold, total_revenue]
    to: SELECT flight_date, tickets AS tickets_sold, revenue AS total_revenue FROM dm.flight_summary
matches_source:
  source: bookings
  by: [departure_airport_code, arrival_airport_code]
  sums: [tickets_sold, total_revenue]
  within_share: 0.01
  within_amount: 0
  select: |
    SELECT
        f.scheduled_departure::date AS flight_date,
        r.departure_airport AS departure_airport_code,
        r.arrival_airport AS arrival_airport_code,
        count(*) AS tickets_sold,
        sum(s.price) AS total_revenue
    FROM bookings.flights AS f
    JOIN bookings.routes AS r ON r.route_no = f.route_no AND r.validity @> f.scheduled_departure
    JOIN bookings.segments AS s USING (flight_id)
    GROUP BY f.scheduled_departure, r.departure_airport, r.arrival_airport
columns:
  departure_airport_code: {doc: Where the flights start}
  arrival_airport_code: {doc: Where they end}
  departure_city: {required: true, doc: The city of departure}
  arrival_city: {required: true, doc: The city of arrival}
  tickets_sold: {type: bigint, required: true, doc: Segments sold}
  passengers_boarded: {type: bigint, required: true, doc: Passengers who boarded}
  total_revenue: {type: numeric(18,2), required: true, doc: The sum of the prices}
  avg_price: {type: numeric(10,2), required: true, doc: Revenue over tickets}
  min_price: {type: numeric(10,2), required: true, doc: The lowest price}
  max_price: {type: numeric(10,2), required: true, doc: The highest price}
  boarding_rate: {type: numeric(9,4), required: true, doc: Boarded over sold}
checks:
  boarded_never_exceeds_sold: tickets_sold >= passengers_boarded
  boarding_rate_is_a_share: boarding_rate >= 0 AND boarding_rate <= 1
  revenue_is_not_negative: total_revenue >= 0
*/
SELECT
    s.flight_date,
    s.departure_airport_code,
    s.arrival_airport_code,
    s.fare_conditions,
    departure.city AS departure_city,
    arrival.city AS arrival_city,
    sum(s.tickets) AS tickets_sold,
    sum(s.boarded) AS passengers_boarded,
    sum(s.revenue) AS total_revenue,
    sum(s.revenue) / sum(s.tickets) AS avg_price,
    min(s.min_price) AS min_price,
    max(s.max_price) AS max_price,
    sum(s.boarded) / sum(s.tickets) AS boarding_rate
FROM dm.flight_summary AS s
JOIN dim.airports AS departure ON departure.airport_code = s.departure_airport_code
JOIN dim.airports AS arrival ON arrival.airport_code = s.arrival_airport_code
GROUP BY s.flight_date, s.departure_airport_code, s.arrival_airport_code, s.fare_conditions, departure.city, arrival.city
