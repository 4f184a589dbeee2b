/*
description: Flights as the source has them.
source: bookings
key: [flight_id]
partition: scheduled_departure
steady: true
distributed_by: [flight_id]
columns:
  flight_id: {type: integer, doc: Flight identifier}
  route_no: {type: text, references: stg.routes(route_no), doc: Its route}
  status: {type: text, required: true, doc: From Scheduled to Arrived or Cancelled}
  scheduled_departure: {type: timestamptz, required: true, doc: Planned departure}
  scheduled_arrival: {type: timestamptz, required: true, doc: Planned arrival}
  actual_departure: {type: timestamptz, doc: NULL until it has left}
  actual_arrival: {type: timestamptz, doc: NULL until it has landed}
*/
SELECT flight_id, route_no, status, scheduled_departure, scheduled_arrival, actual_departure, actual_arrival
FROM bookings.flights
