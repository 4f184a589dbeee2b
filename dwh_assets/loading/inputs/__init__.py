"""Where staged rows come from: a database, a SELECT, files or messages."""
