/*
description: One row per version of a route. A route may have no version for months.
key: [route_no, valid_from]
surrogate_key: route_sk
distributed_by: replicated
not_empty: true
versions: {of: [route_no]}
same_keys_as: |
  SELECT route_no, coalesce(lower(validity), '-infinity') AS valid_from, upper(validity) AS valid_to
  FROM ods.routes WHERE NOT isempty(validity)
columns:
  route_sk: {type: integer, doc: Surrogate key}
  route_no: {type: text, doc: Route number}
  valid_from: {type: timestamptz, doc: When this version begins}
  valid_to: {type: timestamptz, doc: When it ends (excluded); NULL if it is open}
  departure_airport: {type: text, required: true, doc: Where it starts}
  arrival_airport: {type: text, required: true, doc: Where it ends}
  airplane_code: {type: text, required: true, doc: What flies it}
  days_of_week: {type: "integer[]", doc: Monday is 1}
  scheduled_time: {type: time, doc: Local time of departure}
  duration: {type: interval, doc: Planned flying time}
*/
SELECT
    route_no,
    coalesce(lower(validity), '-infinity') AS valid_from,
    upper(validity) AS valid_to,
    departure_airport,
    arrival_airport,
    airplane_code,
    days_of_week,
    scheduled_time,
    duration
FROM ods.routes
WHERE NOT isempty(validity)
