/*
description: One row per version of a route, typed. A row that left the source stays, marked as deleted.
key: [route_no, validity]
distributed_by: [route_no]
on_delete: mark
not_empty: true
same_keys_as: stg.routes
columns:
  departure_airport: {required: true}
  arrival_airport: {required: true}
  airplane_code: {required: true}
  days_of_week: {required: true}
  scheduled_time: {required: true}
  duration: {required: true}
*/
SELECT route_no, validity, departure_airport, arrival_airport, airplane_code, days_of_week, scheduled_time, duration
FROM stg.routes
