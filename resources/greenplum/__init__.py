"""What Greenplum does otherwise than PostgreSQL."""
