"""CSV files to stg."""
