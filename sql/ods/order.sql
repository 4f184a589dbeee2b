/*
description: One row per order, in its latest state.
engine: clickhouse
parses: stg.orders_raw
key: [order_id]
latest: [snapshot_date, updated_at]
columns:
  order_id: {type: String, doc: Identifies the order}
  user_id: {type: Int64, doc: Who placed it}
  status: {type: LowCardinality(String), doc: Its state}
  created_at: {type: "DateTime64(9, 'UTC')", doc: When it was placed}
  updated_at: {type: "DateTime64(9, 'UTC')", doc: When it last changed}
  total: {type: Decimal(18, 2), doc: Its amount}
  items: {type: String, holds: array, doc: What was ordered}
  snapshot_date: {type: Date, doc: The day of the export that the message is from}
*/
