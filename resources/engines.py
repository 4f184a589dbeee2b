"""The connections that a load is given. None of them connects before it is used."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from resources.clickhouse.session import ClickHouse
from resources.postgres.source import Source
from resources.settings import Settings
from resources.warehouse import Warehouse


@dataclass(frozen=True)
class Engines:
    settings: Settings
    warehouse: Warehouse
    sources: Mapping[str, Source]
    clickhouse: ClickHouse

    @classmethod
    def of(cls, settings: Settings, sources: Iterable[str]) -> Self:
        return cls(
            settings, Warehouse(settings), {name: Source(settings, name) for name in sources}, ClickHouse(settings)
        )

    def cancel(self) -> None:
        for server in (self.warehouse, *self.sources.values()):
            server.cancel()
        self.clickhouse.cancel()
