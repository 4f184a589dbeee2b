"""The engines as Dagster resources. Their configuration holds names only, so the UI can show no secret."""

from collections.abc import Iterable
from typing import Any

import dagster as dg

from resources.clickhouse.session import ClickHouse
from resources.engines import Engines, open_source
from resources.settings import Settings
from resources.source import Source
from resources.warehouse import Warehouse

_SOURCE = "source_"


class SettingsResource(dg.ConfigurableResource[Settings]):
    """The DWH_* settings of the environment."""

    def create_resource(self, context: dg.InitResourceContext) -> Settings:
        return Settings.load()


class WarehouseResource(dg.ConfigurableResource[Warehouse]):
    """Greenplum or PostgreSQL at DWH_GREENPLUM_DSN, or the embedded PostgreSQL."""

    settings: dg.ResourceDependency[Settings]

    def create_resource(self, context: dg.InitResourceContext) -> Warehouse:
        return Warehouse(self.settings)


class ClickHouseResource(dg.ConfigurableResource[ClickHouse]):
    """ClickHouse at DWH_CLICKHOUSE_DSN, on the cluster DWH_CLICKHOUSE_CLUSTER if that is set, or the embedded one."""

    settings: dg.ResourceDependency[Settings]

    def create_resource(self, context: dg.InitResourceContext) -> ClickHouse:
        return ClickHouse(self.settings)


class SourceResource(dg.ConfigurableResource[Source]):
    """A source database at DWH_<SOURCE>_DSN. It is only read."""

    settings: dg.ResourceDependency[Settings]
    source: str

    def create_resource(self, context: dg.InitResourceContext) -> Source:
        return open_source(self.settings, self.source)


def engine_resources(sources: Iterable[str]) -> dict[str, Any]:
    settings: Any = SettingsResource()
    return {
        "settings": settings,
        "warehouse": WarehouseResource(settings=settings),
        "clickhouse": ClickHouseResource(settings=settings),
        **{_SOURCE + name: SourceResource(settings=settings, source=name) for name in sources},
    }


def injected_engines(resources: Any, sources: Iterable[str]) -> Engines:
    """From the `resources` of a context that requires the keys of `engine_resources`."""
    by_name = {name: getattr(resources, _SOURCE + name) for name in sources}
    return Engines(resources.settings, resources.warehouse, by_name, resources.clickhouse)
