/*
description: Route versions as the source has them.
source: bookings
key: [route_no, validity]
not_empty: true
distributed_by: [route_no]
columns:
  route_no: {type: text, doc: Route number}
  validity: {type: tstzrange, doc: When this version applies}
  departure_airport: {type: text, references: stg.airports, doc: Where it starts}
  arrival_airport: {type: text, references: stg.airports, doc: Where it ends}
  airplane_code: {type: text, references: stg.airplanes, doc: What flies it}
  days_of_week: {type: "integer[]", required: true, doc: Monday is 1}
  scheduled_time: {type: time, required: true, doc: Local time of departure}
  duration: {type: interval, required: true, doc: Planned flying time}
*/
SELECT route_no, validity, departure_airport, arrival_airport, airplane_code, days_of_week, scheduled_time, duration
FROM bookings.routes
