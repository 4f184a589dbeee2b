"""Stage, check, publish: the one path by which rows enter the warehouse."""
