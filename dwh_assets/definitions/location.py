"""The code location that workspace.yaml names."""

from dwh_assets.catalog.project import load_catalog
from dwh_assets.definitions.build import definitions
from resources.settings import Settings

_settings = Settings.load()
defs = definitions(load_catalog(_settings.project), _settings)
