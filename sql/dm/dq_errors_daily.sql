/*
description: Rejected messages per day of arrival, feed and error class. It outlives the rejects that it counts.
engine: clickhouse
key: [load_date, source, error_class]
partition: load_date
same_days: true
# REPLACE PARTITION works on each shard by itself, so the stage and the table share this key, and a row is staged on
# the shard where it is published. A hash of the row's own key, unlike rand(), sends it there in every run. The date
# is left out so that each series stays on one shard.
sharded_by: [source, error_class]
adds_up:
  dq_errors_daily:
    sums: [error_rows]
    to: |
      SELECT toDate(_load_ts) AS load_date, 'event' AS source, error_class, 1 AS error_rows FROM ods.event_errors
      UNION ALL
      SELECT toDate(_load_ts), 'order', error_class, 1 FROM ods.order_errors
columns:
  load_date: {type: Date, doc: The day in UTC on which the rejected lines arrived}
  source: {type: LowCardinality(String), doc: event or order}
  error_class: {type: LowCardinality(String), doc: Why they were rejected}
  error_rows: {type: UInt64, doc: How many}
*/
WITH rejects AS (
    SELECT 'event' AS source, error_class, _load_ts FROM ods.event_errors
    UNION ALL
    SELECT 'order' AS source, error_class, _load_ts FROM ods.order_errors
)
SELECT toDate(_load_ts) AS load_date, source, error_class, count() AS error_rows
FROM rejects
GROUP BY load_date, source, error_class
