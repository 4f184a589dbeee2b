/*
description: One row per version of a route, typed. A row that left the source stays, marked as deleted.
key: [route_no, validity]
distributed_by: [route_no]
on_delete: mark
not_empty: true
same_keys_as: stg.routes
columns:
  route_no: {type: text, doc: Route number}
  validity: {type: tstzrange, doc: When this version applies}
  departure_airport: {type: text, required: true, doc: Where it starts}
  arrival_airport: {type: text, required: true, doc: Where it ends}
  airplane_code: {type: text, required: true, doc: What flies it}
  days_of_week: {type: "integer[]", required: true, doc: Monday is 1}
  scheduled_time: {type: time, required: true, doc: Local time of departure}
  duration: {type: interval, required: true, doc: Planned flying time}
*/
SELECT route_no, validity, departure_airport, arrival_airport, airplane_code, days_of_week, scheduled_time, duration
FROM stg.routes
