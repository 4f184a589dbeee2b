"""The catalog as Dagster sees it: assets, checks, jobs, sensors and schedules."""

import gc

# Importing Dagster and building definitions make millions of objects that stay. By default, looking among them
# for garbage takes a quarter of the time.
gc.set_threshold(200_000)
