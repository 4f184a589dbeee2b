"""The materialization of one day of a table, and the short form in which our storage keeps those of a long history.

Dagster's own form takes over a kilobyte, most of it the names of its classes. This one is read back as that.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import dagster as dg
from dagster._core.definitions.data_version import (
    CODE_VERSION_TAG,
    DATA_VERSION_TAG,
    NULL_EVENT_POINTER,
    get_input_data_version_tag,
    get_input_event_pointer_tag,
)
from dagster._core.events import StepMaterializationData
from dagster_shared.serdes.serdes import NamedTupleSerializer, whitelist_for_serdes

_FIGURES = ("dagster/partition_row_count", "inserted", "updated", "removed")


class _AsEvent(NamedTupleSerializer[Any]):
    def unpack(self, *arguments: Any, **options: Any) -> Any:
        day: DayEvent = super().unpack(*arguments, **options)
        data = StepMaterializationData(day.materialization())
        event = dg.DagsterEvent(dg.DagsterEventType.ASSET_MATERIALIZATION.value, "", event_specific_data=data)
        return dg.EventLogEntry(None, logging.DEBUG, "", "", day.at, dagster_event=event)  # type: ignore[no-untyped-call]


# Homes hold these by their storage name and their fields' names, so neither may change.
@whitelist_for_serdes(storage_name="DwhDay", serializer=_AsEvent)
class DayEvent(NamedTuple):
    # Assets are named as in the UI, such as `ods/orders`.
    asset: str
    day: str
    # The day's rows and, if they are known, how many were inserted, updated and removed.
    rows: Sequence[int]
    # The data version and the code version.
    versions: Sequence[str]
    inputs: Sequence[str]
    at: float

    @property
    def metadata(self) -> Mapping[str, int]:
        return dict(zip(_FIGURES, self.rows, strict=False))

    @property
    def tags(self) -> dict[str, str]:
        """Only the ledger knows whose days a changed row reaches. These keep Dagster from calling all out of date."""
        keys = map(dg.AssetKey.from_user_string, self.inputs)
        inputs = (tag(key) for key in keys for tag in (get_input_data_version_tag, get_input_event_pointer_tag))
        versions = dict(zip((DATA_VERSION_TAG, CODE_VERSION_TAG), self.versions, strict=True))
        return versions | dict.fromkeys(inputs, NULL_EVENT_POINTER)

    def materialization(self) -> dg.AssetMaterialization:
        key = dg.AssetKey.from_user_string(self.asset)
        return dg.AssetMaterialization(key, partition=self.day, metadata=self.metadata, tags=self.tags)
