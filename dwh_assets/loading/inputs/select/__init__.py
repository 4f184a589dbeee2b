"""Rows that a SELECT computes from other tables of the warehouse."""
