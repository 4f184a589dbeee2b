"""A table whose rows a team's own Python asset publishes, as a DataFrame."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dwh_assets.catalog.header import AssetName, WarehouseHeader
from dwh_assets.catalog.table import Table, WarehouseTable


class FrameHeader(WarehouseHeader):
    published_by: AssetName


@dataclass(frozen=True, eq=False)
class FrameTable(WarehouseTable):
    """No sync can load or rebuild it: only its asset has the rows."""

    header: FrameHeader

    @property
    def after(self) -> tuple[str, ...]:
        return (*self.header.after, self.header.published_by)

    def own_mistakes(self, tables: Mapping[str, Table]) -> Iterator[str]:
        if self.query:
            yield f"its rows come from the asset {self.header.published_by}, so it has no SELECT"
        if self.day and self.header.columns[self.day].type != "date":
            yield f"partition names {self.day}, which is not of type date"
