"""Rows that arrive in CSV files."""
