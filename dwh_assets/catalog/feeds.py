"""Tables whose rows come from CSV files."""

from dataclasses import dataclass

from dwh_assets.catalog.header import WarehouseHeader
from dwh_assets.catalog.table import WarehouseTable


class FeedHeader(WarehouseHeader):
    feed: str


@dataclass(frozen=True, eq=False)
class FeedTable(WarehouseTable):
    header: FeedHeader
