"""The servers that run from the home when no DSN names another."""
