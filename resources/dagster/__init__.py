"""Dagster's instance in the home, and the engines as Dagster resources."""
