/*
description: Airports as the source has them.
source: bookings
key: [airport_code]
not_empty: true
distributed_by: [airport_code]
columns:
  airport_code: {type: text, doc: IATA code}
  airport_name: {type: jsonb, required: true, doc: Name by language}
  city: {type: jsonb, required: true, doc: City by language}
  country: {type: jsonb, required: true, doc: Country by language}
  coordinates: {type: point, required: true, doc: Longitude and latitude}
  timezone: {type: text, required: true, doc: IANA time zone}
*/
SELECT airport_code, airport_name, city, country, coordinates, timezone
FROM bookings.airports_data
