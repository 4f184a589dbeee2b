/*
description: One row per event on the web site. Of two messages with one event_id, the first to arrive stays.
engine: clickhouse
parses: stg.events_raw
key: [event_id]
columns:
  event_id: {type: UInt64, doc: Identifies the event}
  client_id: {type: UInt64, doc: The browser or the app}
  event_time: {type: "DateTime64(9, 'UTC')", doc: When it happened}
  event_type: {type: LowCardinality(String), doc: What happened}
  url: {type: String, doc: The page}
  referer: {type: Nullable(String), doc: The page before it}
  utm_source: {type: LowCardinality(Nullable(String)), doc: Where the visit came from}
  utm_medium: {type: LowCardinality(Nullable(String)), doc: By which channel}
  utm_campaign: {type: LowCardinality(Nullable(String)), doc: In which campaign}
  order_id: {type: Nullable(String), doc: The order that the event belongs to}
*/
