/*
description: Departures and arrivals per airport, both on the day of scheduled departure.
key: [traffic_date, airport_code]
partition: traffic_date
fresh_within_hours: 26
adds_up:
  adds_up_to_flights:
    sums: [departures_revenue, arrivals_revenue]
    to: |
      SELECT flight_date AS traffic_date, revenue AS departures_revenue, revenue AS arrivals_revenue
      FROM dm.flight_summary
columns:
  traffic_date: {doc: The day of scheduled departure}
  airport_code: {doc: IATA code}
  departures_flights: {required: true, doc: Departing flights with a ticket}
  departures_passengers: {type: bigint, required: true, doc: Passengers who boarded them}
  departures_revenue: {type: numeric(18,2), required: true, doc: Their revenue}
  arrivals_flights: {required: true, doc: Arriving flights with a ticket}
  arrivals_passengers: {type: bigint, required: true, doc: Passengers who boarded them}
  arrivals_revenue: {type: numeric(18,2), required: true, doc: Their revenue}
*/
WITH ends AS (
    SELECT flight_date, departure_airport_code AS airport_code, true AS departs, flight_id, boarded, revenue
    FROM dm.flight_summary
    UNION ALL
    SELECT flight_date, arrival_airport_code AS airport_code, false AS departs, flight_id, boarded, revenue
    FROM dm.flight_summary
)
SELECT
    flight_date AS traffic_date,
    airport_code,
    count(DISTINCT CASE WHEN departs THEN flight_id END) AS departures_flights,
    coalesce(sum(boarded) FILTER (WHERE departs), 0) AS departures_passengers,
    coalesce(sum(revenue) FILTER (WHERE departs), 0) AS departures_revenue,
    count(DISTINCT CASE WHEN NOT departs THEN flight_id END) AS arrivals_flights,
    coalesce(sum(boarded) FILTER (WHERE NOT departs), 0) AS arrivals_passengers,
    coalesce(sum(revenue) FILTER (WHERE NOT departs), 0) AS arrivals_revenue
FROM ends
GROUP BY flight_date, airport_code
