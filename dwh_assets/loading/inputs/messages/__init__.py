"""Rows that arrive as JSON lines, and are parsed in ClickHouse."""
