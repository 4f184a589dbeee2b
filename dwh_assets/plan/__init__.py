"""`dwh plan`: what the table files would do to an environment, found by building the changed tables aside."""
