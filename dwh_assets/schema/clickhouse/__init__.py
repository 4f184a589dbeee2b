"""The schema on ClickHouse: its migrations, and how it differs from the table files."""
