/*
description: Each line of the feed `orders` as it came, with its file and line number.
engine: clickhouse
feed: orders
keep_days: 3
*/
