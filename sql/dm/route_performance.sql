/*
description: Each route over its whole history.
key: [route_no]
fresh_within_hours: 26
adds_up:
  adds_up_to_flights:
    sums: [total_tickets, total_revenue]
    to: SELECT route_no, tickets AS total_tickets, revenue AS total_revenue FROM dm.flight_summary
columns:
  total_flights: {required: true, doc: Flights with a ticket}
  total_tickets: {type: bigint, required: true, doc: Segments sold}
  total_boarded: {type: bigint, required: true, doc: Passengers who boarded}
  total_revenue: {type: numeric(18,2), required: true, doc: The sum of the prices}
  avg_load_factor: {type: numeric(9,4), doc: The mean over flights of tickets over seats}
  first_flight_date: {required: true, doc: Its first flight with a ticket}
  last_flight_date: {required: true, doc: Its last flight with a ticket}
*/
WITH flights AS (
    SELECT route_no, flight_date, total_seats, sum(tickets) AS tickets, sum(boarded) AS boarded, sum(revenue) AS revenue
    FROM dm.flight_summary
    GROUP BY flight_id, route_no, flight_date, total_seats
)
SELECT
    route_no,
    count(*) AS total_flights,
    sum(tickets) AS total_tickets,
    sum(boarded) AS total_boarded,
    sum(revenue) AS total_revenue,
    avg(tickets / nullif(total_seats, 0)) AS avg_load_factor,
    min(flight_date) AS first_flight_date,
    max(flight_date) AS last_flight_date
FROM flights
GROUP BY route_no
