"""Tables on Greenplum or PostgreSQL, each published in one transaction."""
