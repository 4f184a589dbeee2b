"""Tables on ClickHouse."""

from dataclasses import dataclass
from typing import Any

from dwh_assets.catalog.header import Header
from dwh_assets.catalog.table import Table


@dataclass(frozen=True, eq=False)
class ClickHouseTable(Table):
    engine = "clickhouse"
    dialect = "clickhouse"


def kind_of(declared: dict[str, Any]) -> tuple[type[Table], type[Header]]:
    raise NotImplementedError
