/*
description: One row per flight, with its dimension keys. It spares fact.flight_sales a search for the route per ticket.
key: [flight_id]
partition: flight_date
same_keys_as: ods.flights
columns:
  flight_date: {required: true}
  calendar_sk: {references: dim.calendar, doc: The same day}
  departure_airport_sk: {references: dim.airports, required: false, doc: Where it starts}
  arrival_airport_sk: {references: dim.airports, required: false, doc: Where it ends}
  airplane_sk: {references: dim.airplanes, required: false, doc: What flies it}
  route_sk: {references: dim.routes, required: false, doc: The route's version at departure}
  route_no: {doc: NULL until the route's version has arrived}
*/
SELECT
    f.flight_id,
    f.src_date AS flight_date,
    c.calendar_sk,
    departure.airport_sk AS departure_airport_sk,
    arrival.airport_sk AS arrival_airport_sk,
    a.airplane_sk,
    r.route_sk,
    r.route_no
FROM ods.flights AS f
LEFT JOIN dim.calendar AS c ON c.date = f.src_date
LEFT JOIN dim.routes AS r
    ON r.route_no = f.route_no
    AND f.scheduled_departure >= r.valid_from
    AND f.scheduled_departure < coalesce(r.valid_to, 'infinity')
LEFT JOIN dim.airports AS departure ON departure.airport_code = r.departure_airport
LEFT JOIN dim.airports AS arrival ON arrival.airport_code = r.arrival_airport
LEFT JOIN dim.airplanes AS a ON a.airplane_code = r.airplane_code
