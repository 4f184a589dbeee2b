/*
description: The lines of the feed `orders` that break its contract, each with its reason.
engine: clickhouse
rejects_of: ods.order
keep_days: 31
*/
