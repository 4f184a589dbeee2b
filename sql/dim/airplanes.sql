/*
description: One row per airplane model.
key: [airplane_code]
surrogate_key: airplane_sk
distributed_by: replicated
not_empty: true
same_keys_as: ods.airplanes
columns:
  airplane_sk: {type: integer, doc: Surrogate key}
  model: {required: true}
  range_km: {required: true}
  total_seats: {type: integer, required: true, doc: 0 for a freighter}
*/
SELECT a.airplane_code, a.model, a.range AS range_km, count(s.seat_no) AS total_seats
FROM ods.airplanes AS a
LEFT JOIN ods.seats AS s USING (airplane_code)
GROUP BY a.airplane_code, a.model, a.range
