"""The project in the current folder: its table files and its engines."""

from dataclasses import dataclass
from typing import Self

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.project import load_catalog
from resources.engines import Engines
from resources.settings import Settings


@dataclass(frozen=True)
class Project:
    settings: Settings
    catalog: Catalog
    engines: Engines

    @classmethod
    def open(cls) -> Self:
        settings = Settings.load()
        catalog = load_catalog(settings.project)
        return cls(settings, catalog, Engines.of(settings, catalog.sources))
