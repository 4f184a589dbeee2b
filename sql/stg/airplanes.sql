/*
description: Airplane models as the source has them.
source: bookings
key: [airplane_code]
not_empty: true
distributed_by: [airplane_code]
columns:
  airplane_code: {type: text, doc: IATA code}
  model: {type: jsonb, required: true, doc: Name by language}
  range: {type: integer, required: true, doc: Range in km}
  speed: {type: integer, required: true, doc: Cruising speed in km/h}
*/
SELECT airplane_code, model, range, speed
FROM bookings.airplanes_data
