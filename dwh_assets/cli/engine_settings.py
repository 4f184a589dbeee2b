"""`--set`. Each setting is tried first, so that a typing mistake fails no table and sends no alert."""

from collections.abc import Iterable

from dwh_assets.loading.request import engine_of
from resources.clickhouse.session import ClickHouseError
from resources.engines import Engines
from resources.errors import UsageError
from resources.postgres.session import StatementError


def read_settings(engines: Engines, pairs: Iterable[str]) -> dict[str, str]:
    settings = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise UsageError(f"--set {pair} needs a name and a value, as in --set work_mem=1GB.")
        if engines.warehouse.keeps_fixed(name):
            raise UsageError(f"--set {pair}: loads keep {name} fixed, because it changes how values are read.")
        try:
            _try(engines, name, value)
        except (StatementError, ClickHouseError) as error:
            raise UsageError(f"--set {pair}: {error.cause.rstrip('.')}.") from None
        settings[name] = value
    return settings


def _try(engines: Engines, setting: str, value: str) -> None:
    engine, name = engine_of(setting)
    if engine == "clickhouse":
        with engines.clickhouse.session({name: value}) as clickhouse:
            clickhouse.value("SELECT 1")
    else:
        with engines.warehouse.session() as session:
            session.configure({name: value})
