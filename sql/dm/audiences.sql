/*
description: The passengers in each audience. An audience is a named rule over the tags.
key: [audience, passenger_id]
distributed_by: [passenger_id]
indexes: [[passenger_id]]
columns:
  audience: {type: text, doc: The name of the rule}
*/
WITH profiles AS (
    SELECT
        passenger_id,
        max(value) FILTER (WHERE tag = 'spend_tier') AS spend_tier,
        max(value) FILTER (WHERE tag = 'favorite_cabin') AS favorite_cabin,
        bool_or(tag = 'frequent_flyer') AS is_frequent
    FROM dm.passenger_tags
    GROUP BY passenger_id
),
judged AS (
    SELECT
        passenger_id,
        unnest(ARRAY[
            CASE WHEN spend_tier = 'high' THEN 'high_spenders' END,
            CASE WHEN favorite_cabin = 'Business' THEN 'business_travellers' END,
            CASE WHEN is_frequent AND favorite_cabin = 'Economy' THEN 'upgrade_candidates' END
        ]) AS audience
    FROM profiles
)
SELECT audience, passenger_id
FROM judged
WHERE audience IS NOT NULL
