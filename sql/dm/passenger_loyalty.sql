/*
description: Each passenger over the whole history.
key: [passenger_id]
distributed_by: [passenger_id]
indexes: [[passenger_sk]]
fresh_within_hours: 26
adds_up:
  adds_up_to_fact:
    sums: [total_flights, total_spent]
    to: |
      SELECT passenger_sk, 1 AS total_flights, price AS total_spent
      FROM fact.flight_sales WHERE passenger_sk IS NOT NULL
columns:
  passenger_sk: {required: true, doc: The passenger's key in dim.passengers}
  passenger_name: {required: true}
  total_bookings: {required: true, doc: Bookings with a segment}
  total_flights: {required: true, doc: Segments}
  total_boarded: {type: bigint, required: true, doc: Segments boarded}
  total_spent: {type: numeric(18,2), required: true, doc: The sum of the prices}
  favorite_fare_conditions: {type: text, required: true, doc: The commonest cabin class; ties go by name}
  unique_routes: {required: true, doc: Different route numbers}
  first_flight_date: {required: true, doc: The first scheduled departure}
  last_flight_date: {required: true, doc: The last scheduled departure}
*/
WITH flown AS (
    SELECT
        s.passenger_sk,
        count(DISTINCT s.book_ref) AS total_bookings,
        count(*) AS total_flights,
        count(*) FILTER (WHERE s.is_boarded) AS total_boarded,
        sum(s.price) AS total_spent,
        mode() WITHIN GROUP (ORDER BY t.fare_conditions) AS favorite_fare_conditions,
        count(DISTINCT f.route_no) AS unique_routes,
        min(f.flight_date) AS first_flight_date,
        max(f.flight_date) AS last_flight_date
    FROM fact.flight_sales AS s
    JOIN fact.flights AS f ON f.flight_id = s.flight_id
    JOIN dim.tariffs AS t ON t.tariff_sk = s.tariff_sk
    GROUP BY s.passenger_sk
)
SELECT
    p.passenger_id,
    p.passenger_sk,
    p.passenger_name,
    flown.total_bookings,
    flown.total_flights,
    flown.total_boarded,
    flown.total_spent,
    flown.favorite_fare_conditions,
    flown.unique_routes,
    flown.first_flight_date,
    flown.last_flight_date
FROM dim.passengers AS p
JOIN flown ON flown.passenger_sk = p.passenger_sk
