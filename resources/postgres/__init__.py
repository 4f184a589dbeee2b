"""PostgreSQL as a source and as a warehouse. Greenplum uses the same sessions."""
