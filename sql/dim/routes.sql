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
  valid_from: {type: timestamptz, doc: When this version begins}
  valid_to: {type: timestamptz, doc: When it ends (excluded); NULL if it is open}
  departure_airport: {required: true}
  arrival_airport: {required: true}
  airplane_code: {required: true}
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
