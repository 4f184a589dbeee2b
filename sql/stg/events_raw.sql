/*
description: Each line of the feed `events` as it came, with its file and line number.
engine: clickhouse
feed: events
keep_days: 3
*/
