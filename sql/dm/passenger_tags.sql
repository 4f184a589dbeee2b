/*
description: What is known of each passenger, as one row per tag.
key: [passenger_id, tag]
distributed_by: [passenger_id]
indexes: [[passenger_sk]]
columns:
  passenger_id: {doc: Identity document}
  tag: {type: text, doc: "spend_tier, favorite_cabin, frequent_flyer or home_airport"}
  value: {type: text, required: true, doc: The tag's value for this passenger}
  passenger_sk: {required: true, doc: The passenger's key in dim.passengers}
*/
WITH homes AS (
    -- Where the passenger departs from most. A round trip is a tie, which goes to where it began.
    SELECT DISTINCT ON (s.passenger_sk) s.passenger_sk, a.airport_code
    FROM fact.flight_sales AS s
    JOIN ods.flights AS f ON f.flight_id = s.flight_id
    JOIN dim.airports AS a ON a.airport_sk = s.departure_airport_sk
    GROUP BY s.passenger_sk, a.airport_code
    ORDER BY s.passenger_sk, count(*) DESC, min(f.scheduled_departure), a.airport_code
)
SELECT
    passenger_id,
    'spend_tier'::text AS tag,
    CASE WHEN total_spent >= 100000 THEN 'high' WHEN total_spent >= 30000 THEN 'medium' ELSE 'low' END AS value,
    passenger_sk
FROM dm.passenger_loyalty
UNION ALL
SELECT passenger_id, 'favorite_cabin' AS tag, favorite_fare_conditions AS value, passenger_sk
FROM dm.passenger_loyalty
UNION ALL
SELECT passenger_id, 'frequent_flyer' AS tag, 'yes' AS value, passenger_sk
FROM dm.passenger_loyalty
WHERE total_bookings >= 3
UNION ALL
SELECT p.passenger_id, 'home_airport' AS tag, homes.airport_code AS value, p.passenger_sk
FROM dim.passengers AS p
JOIN homes ON homes.passenger_sk = p.passenger_sk
