"""The load for each kind of table on ClickHouse."""

from typing import TYPE_CHECKING, Any

from dwh_assets.catalog.clickhouse.messages import MessageTable, RawTable, RejectTable
from dwh_assets.catalog.clickhouse.swapped import CopyTable, SummaryTable
from dwh_assets.catalog.table import Table
from dwh_assets.loading.inputs.messages.parse import Parse
from dwh_assets.loading.inputs.messages.raw import Intake
from dwh_assets.loading.inputs.messages.rejects import Rejects
from dwh_assets.loading.load import Load
from dwh_assets.loading.outputs.clickhouse.copy import Copy
from dwh_assets.loading.outputs.clickhouse.summary import Summary

if TYPE_CHECKING:
    from dwh_assets.loading.run.turn import Turn

_LOADS: dict[type[Table], type[Load[Any]]] = {
    RawTable: Intake,
    MessageTable: Parse,
    RejectTable: Rejects,
    SummaryTable: Summary,
    CopyTable: Copy,
}


def load_for(table: Table, turn: "Turn") -> Load[Table]:
    return _LOADS[type(table)](table, turn)
