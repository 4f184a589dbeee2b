/*
description: Each airplane model, by month of departure.
key: [month, airplane_code]
fresh_within_hours: 26
adds_up:
  adds_up_to_flights:
    sums: [total_tickets, total_revenue]
    to: SELECT month, airplane_code, tickets AS total_tickets, revenue AS total_revenue FROM dm.flight_summary
columns:
  month: {doc: The first day of the month}
  airplane_code: {doc: IATA code}
  total_flights: {required: true, doc: Flights with a ticket}
  total_tickets: {type: bigint, required: true, doc: Segments sold}
  total_boarded: {type: bigint, required: true, doc: Passengers who boarded}
  total_revenue: {type: numeric(18,2), required: true, doc: The sum of the prices}
  avg_load_factor: {type: numeric(9,4), doc: The mean over flights of tickets over seats}
  unique_passengers: {type: bigint, required: true, doc: Passengers with a ticket}
*/
WITH totals AS (
    SELECT
        month,
        airplane_code,
        count(*) AS total_flights,
        sum(tickets) AS total_tickets,
        sum(boarded) AS total_boarded,
        sum(revenue) AS total_revenue,
        avg(tickets / nullif(total_seats, 0)) AS avg_load_factor
    FROM (
        SELECT month, airplane_code, total_seats, sum(tickets) AS tickets, sum(boarded) AS boarded, sum(revenue) AS revenue
        FROM dm.flight_summary
        GROUP BY flight_id, month, airplane_code, total_seats
    ) AS flights
    GROUP BY month, airplane_code
),
-- Counted group by group, which spares a sort of all the sales by month and airplane.
passengers AS (
    SELECT month, airplane_code, array_agg(passenger_sk) AS keys
    FROM (SELECT month, airplane_code, unnest(passenger_sks) AS passenger_sk FROM dm.flight_summary) AS sales
    GROUP BY month, airplane_code
)
SELECT
    t.month,
    t.airplane_code,
    t.total_flights,
    t.total_tickets,
    t.total_boarded,
    t.total_revenue,
    t.avg_load_factor,
    (SELECT count(DISTINCT key) FROM (SELECT unnest(p.keys) AS key) AS keys) AS unique_passengers
FROM totals AS t
JOIN passengers AS p ON p.month = t.month AND p.airplane_code = t.airplane_code
