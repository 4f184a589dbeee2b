/*
description: Sales per flight and tariff, under the other marts. A flight whose route has not arrived is left out.
key: [flight_id, fare_conditions]
partition: flight_date
distributed_by: [flight_id]
adds_up:
  adds_up_to_fact:
    sums: [tickets, revenue]
    to: |
      SELECT s.flight_id, c.date AS flight_date, 1 AS tickets, s.price AS revenue
      FROM fact.flight_sales AS s
      JOIN dim.calendar AS c USING (calendar_sk)
      WHERE s.departure_airport_sk IS NOT NULL AND s.arrival_airport_sk IS NOT NULL AND s.airplane_sk IS NOT NULL
columns:
  flight_date: {required: true}
  month: {type: date, required: true, doc: The first day of that month}
  route_no: {required: true, doc: Route number}
  departure_airport_code: {required: true, doc: Where it starts}
  arrival_airport_code: {required: true, doc: Where it ends}
  airplane_code: {required: true, doc: What flies it}
  total_seats: {required: true, doc: Seats on the airplane}
  tickets: {required: true, doc: Segments sold}
  boarded: {type: bigint, required: true, doc: Passengers who boarded}
  revenue: {type: numeric(18,2), required: true, doc: The sum of the prices}
  min_price: {type: numeric(10,2), required: true, doc: The lowest price}
  max_price: {type: numeric(10,2), required: true, doc: The highest price}
  passenger_sks: {type: "integer[]", required: true, doc: The passenger of each segment}
checks:
  boarded_never_exceeds_seats: |
    SELECT flight_date, flight_id, sum(boarded) AS boarded, total_seats
    FROM dm.flight_summary
    GROUP BY flight_date, flight_id, total_seats
    HAVING sum(boarded) > total_seats
*/
WITH sold AS (
    SELECT
        flight_id,
        tariff_sk,
        count(*) AS tickets,
        count(*) FILTER (WHERE is_boarded) AS boarded,
        sum(price) AS revenue,
        min(price) AS min_price,
        max(price) AS max_price,
        array_agg(passenger_sk ORDER BY passenger_sk) AS passenger_sks
    FROM fact.flight_sales
    GROUP BY flight_id, tariff_sk
)
SELECT
    sold.flight_id,
    t.fare_conditions,
    f.flight_date,
    date_trunc('month', f.flight_date::timestamp) AS month,
    f.route_no,
    departure.airport_code AS departure_airport_code,
    arrival.airport_code AS arrival_airport_code,
    a.airplane_code,
    a.total_seats,
    sold.tickets,
    sold.boarded,
    sold.revenue,
    sold.min_price,
    sold.max_price,
    sold.passenger_sks
FROM sold
JOIN fact.flights AS f ON f.flight_id = sold.flight_id
JOIN dim.tariffs AS t ON t.tariff_sk = sold.tariff_sk
JOIN dim.airports AS departure ON departure.airport_sk = f.departure_airport_sk
JOIN dim.airports AS arrival ON arrival.airport_sk = f.arrival_airport_sk
JOIN dim.airplanes AS a ON a.airplane_sk = f.airplane_sk
