"""The code location that workspace.yaml names."""

import multiprocessing

from dwh_assets.catalog.project import load_catalog
from dwh_assets.definitions.build import definitions
from resources.settings import Settings

_settings = Settings.load()
# Each run loads this module again, in a child of the code server, and has no use for column lineage.
defs = definitions(load_catalog(_settings.project), _settings, for_ui=multiprocessing.parent_process() is None)
