/*
description: One row per airport.
key: [airport_code]
surrogate_key: airport_sk
distributed_by: replicated
not_empty: true
same_keys_as: ods.airports
columns:
  airport_sk: {type: integer, doc: Surrogate key}
  airport_code: {type: text, doc: IATA code}
  airport_name: {type: text, required: true, doc: Name in English}
  airport_name_ru: {type: text, doc: Name in Russian}
  city: {type: text, required: true, doc: City in English}
  city_ru: {type: text, doc: City in Russian}
  country: {type: text, required: true, doc: Country in English}
  country_ru: {type: text, doc: Country in Russian}
  timezone: {type: text, required: true, doc: IANA time zone}
  coordinates: {type: point, doc: Longitude and latitude}
*/
SELECT airport_code, airport_name, airport_name_ru, city, city_ru, country, country_ru, timezone, coordinates
FROM ods.airports
