"""Where checked rows go: the warehouse or ClickHouse."""
