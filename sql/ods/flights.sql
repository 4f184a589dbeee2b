/*
description: One row per flight, typed. A row that left the source stays, marked as deleted.
key: [flight_id]
partition: src_date
on_delete: mark
same_keys_as: stg.flights
columns:
  route_no: {required: true}
  status: {required: true}
  scheduled_departure: {required: true}
  scheduled_arrival: {required: true}
  src_date: {required: true, doc: The day of scheduled departure}
checks:
  arrival_follows_departure: scheduled_arrival > scheduled_departure AND actual_arrival > actual_departure
*/
SELECT flight_id, route_no, status, scheduled_departure, scheduled_arrival, actual_departure, actual_arrival, src_date
FROM stg.flights
