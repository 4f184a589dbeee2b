from typing import TYPE_CHECKING

from dwh_assets.catalog.table import Table
from dwh_assets.loading.load import Load

if TYPE_CHECKING:
    from dwh_assets.loading.turn import Turn


def load_for(table: Table, turn: "Turn") -> Load[Table]:
    raise NotImplementedError
