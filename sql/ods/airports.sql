/*
description: One row per airport, typed. A row that left the source stays, marked as deleted.
key: [airport_code]
on_delete: mark
not_empty: true
same_keys_as: stg.airports
columns:
  airport_name: {type: text, required: true, doc: Name in English}
  airport_name_ru: {type: text, doc: Name in Russian}
  city: {type: text, required: true, doc: City in English}
  city_ru: {type: text, doc: City in Russian}
  country: {type: text, required: true, doc: Country in English}
  country_ru: {type: text, doc: Country in Russian}
  coordinates: {required: true}
  timezone: {required: true}
*/
SELECT
    airport_code,
    airport_name::json ->> 'en' AS airport_name,
    airport_name::json ->> 'ru' AS airport_name_ru,
    city::json ->> 'en' AS city,
    city::json ->> 'ru' AS city_ru,
    country::json ->> 'en' AS country,
    country::json ->> 'ru' AS country_ru,
    coordinates,
    timezone
FROM stg.airports
