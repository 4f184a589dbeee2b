/*
description: The lines of the feed `events` that break its contract, each with its reason.
engine: clickhouse
rejects_of: ods.event
keep_days: 31
*/
