"""The demo: a generated airline source to load."""
