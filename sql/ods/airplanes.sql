/*
description: One row per airplane model, typed. A row that left the source stays, marked as deleted.
key: [airplane_code]
on_delete: mark
not_empty: true
same_keys_as: stg.airplanes
columns:
  model: {type: text, required: true, doc: Name in English}
  model_ru: {type: text, doc: Name in Russian}
  range: {required: true}
  speed: {required: true}
*/
SELECT
    airplane_code,
    model::json ->> 'en' AS model,
    model::json ->> 'ru' AS model_ru,
    range,
    speed
FROM stg.airplanes
