"""The loads of tables on ClickHouse."""
