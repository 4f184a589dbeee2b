import dagster as dg

from dwh_assets.catalog.catalog import Catalog
from resources.settings import Settings


def retention_definitions(catalog: Catalog, settings: Settings) -> dg.Definitions:
    return dg.Definitions()
