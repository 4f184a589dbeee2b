"""The connections that a load is given. None of them connects before it is used."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from resources.clickhouse.session import ClickHouse
from resources.postgres.source import PostgresSource
from resources.settings import Settings
from resources.source import Source
from resources.warehouse import Warehouse

# The engine of a source, by the scheme of its DSN.
_SOURCES: dict[str, Callable[[Callable[[], str], str, str, float], Source]] = {"postgresql": PostgresSource}


def open_source(settings: Settings, name: str) -> Source:
    """A DSN with no scheme of the table is taken for one of the other forms that PostgreSQL's library reads."""
    scheme = dsn.get_secret_value().partition("://")[0] if (dsn := settings.source_dsns.get(name)) else ""
    engine = _SOURCES.get(scheme, PostgresSource)
    return engine(
        lambda: settings.source_dsn(name),
        f"source {name} (DWH_{name.upper()}_DSN)",
        settings.timezone,
        settings.source_timeout,
    )


@dataclass(frozen=True)
class Engines:
    settings: Settings
    warehouse: Warehouse
    sources: Mapping[str, Source]
    clickhouse: ClickHouse

    @classmethod
    def of(cls, settings: Settings, sources: Iterable[str]) -> Self:
        return cls(
            settings, Warehouse(settings), {name: open_source(settings, name) for name in sources}, ClickHouse(settings)
        )

    def cancel(self) -> None:
        self.warehouse.cancel()
        for source in self.sources.values():
            source.cancel()
        self.clickhouse.cancel()
