/*
description: One row per airplane model, typed. A row that left the source stays, marked as deleted.
key: [airplane_code]
distributed_by: [airplane_code]
on_delete: mark
not_empty: true
same_keys_as: stg.airplanes
columns:
  airplane_code: {type: text, doc: IATA code}
  model: {type: text, required: true, doc: Name in English}
  model_ru: {type: text, doc: Name in Russian}
  range: {type: integer, required: true, doc: Range in km}
  speed: {type: integer, required: true, doc: Cruising speed in km/h}
*/
SELECT
    airplane_code,
    model::json ->> 'en' AS model,
    model::json ->> 'ru' AS model_ru,
    range,
    speed
FROM stg.airplanes
