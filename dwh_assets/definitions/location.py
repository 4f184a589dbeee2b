"""The code location that workspace.yaml names. It has no team's code, so it may choose how runs log and execute."""

import multiprocessing

import dagster as dg

from dwh_assets.catalog.project import load_catalog
from dwh_assets.definitions.build import definitions
from resources.dagster_internals import quiet_console
from resources.settings import Settings

# Dagster would give a held day two stack traces, and a line for each dependant. The UI has all events.
quiet_console()
_settings = Settings.load()
# Each run loads this module again, in a child of the code server, and has no use for column lineage.
defs = dg.Definitions.merge(
    definitions(load_catalog(_settings.project), _settings, for_ui=multiprocessing.parent_process() is None),
    dg.Definitions(executor=dg.in_process_executor),
)
