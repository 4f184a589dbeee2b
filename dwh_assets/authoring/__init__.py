"""What helps to write a project: its first files, table files from a source, and tests of tables."""
