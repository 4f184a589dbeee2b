"""ClickHouse: a server, a cluster or the embedded engine."""
