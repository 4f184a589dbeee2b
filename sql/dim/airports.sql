/*
description: One row per airport.
key: [airport_code]
surrogate_key: airport_sk
distributed_by: replicated
not_empty: true
same_keys_as: ods.airports
columns:
  airport_sk: {type: integer, doc: Surrogate key}
  airport_name: {required: true}
  city: {required: true}
  country: {required: true}
  timezone: {required: true}
*/
SELECT airport_code, airport_name, airport_name_ru, city, city_ru, country, country_ru, timezone, coordinates
FROM ods.airports
