"""Tables on ClickHouse, which has no transactions."""
