/*
description: One row per cabin class that has been sold.
key: [fare_conditions]
surrogate_key: tariff_sk
distributed_by: replicated
columns:
  tariff_sk: {type: integer, doc: Surrogate key}
*/
SELECT DISTINCT fare_conditions
FROM ods.segments
