"""Rows that are extracted from a source database."""
