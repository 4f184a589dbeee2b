/*
description: One row per flight, typed. A row that left the source stays, marked as deleted.
key: [flight_id]
partition: src_date
distributed_by: [flight_id]
on_delete: mark
same_keys_as: stg.flights
columns:
  flight_id: {type: integer, doc: Flight identifier}
  route_no: {type: text, required: true, doc: Its route}
  status: {type: text, required: true, doc: From Scheduled to Arrived or Cancelled}
  scheduled_departure: {type: timestamptz, required: true, doc: Planned departure}
  scheduled_arrival: {type: timestamptz, required: true, doc: Planned arrival}
  actual_departure: {type: timestamptz, doc: NULL until it has left}
  actual_arrival: {type: timestamptz, doc: NULL until it has landed}
  src_date: {type: date, required: true, doc: The day of scheduled departure}
checks:
  arrival_follows_departure: scheduled_arrival > scheduled_departure AND actual_arrival > actual_departure
*/
SELECT flight_id, route_no, status, scheduled_departure, scheduled_arrival, actual_departure, actual_arrival, src_date
FROM stg.flights
