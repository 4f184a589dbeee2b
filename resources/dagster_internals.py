"""Every use of Dagster's private API. tests/test_dagster_internals.py must pass before Dagster's pin moves.

Dagster's Postgres storage opens a connection for each write and stores most events one by one, which costs more
than a day's load. The storages here keep a connection, write in batches, and find their database in the settings.
"""

import os
import uuid
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import Any, Self

import dagster as dg
import psycopg2.extras
import sqlalchemy
from dagster._core.events import ASSET_CHECK_EVENTS, ASSET_EVENTS, DagsterEventBatchMetadata
from dagster._serdes import ConfigurableClassData
from dagster_postgres import PostgresEventLogStorage, PostgresRunStorage, PostgresScheduleStorage

from resources.settings import Settings


@cache
def _engine(dsn: str) -> sqlalchemy.Engine:
    return sqlalchemy.create_engine(
        "postgresql+psycopg2://",
        # An event is a report on work that the warehouse has already committed, so it need not wait for the disk.
        creator=lambda: psycopg2.connect(dsn, options="-c synchronous_commit=off"),
        isolation_level="AUTOCOMMIT",
        pool_pre_ping=True,
        pool_size=2,
        max_overflow=30,
    )


class _FromSettings:
    _engine: sqlalchemy.Engine
    _MAIN_TABLE: str

    @classmethod
    def config_type(cls) -> Any:
        return {}

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Mapping[str, Any]) -> Self:
        server = Settings.load().dagster_storage()
        with server.session() as session:
            is_new = not session.exists(cls._MAIN_TABLE)
        url = sqlalchemy.URL.create("postgresql+psycopg2", query=server.options).render_as_string()
        storage = cls(url, should_autocreate_tables=is_new, inst_data=inst_data)  # type: ignore[call-arg]
        storage._engine = _engine(psycopg2.extensions.make_dsn(**server.options))
        os.environ.setdefault("DAGSTER_EVENT_BATCH_SIZE", "1000")
        return storage

    def optimize_for_webserver(self, statement_timeout: int, pool_recycle: int, max_overflow: int) -> None:
        """The connections are pooled already."""


class RunStorage(_FromSettings, PostgresRunStorage):
    _MAIN_TABLE = "runs"


class ScheduleStorage(_FromSettings, PostgresScheduleStorage):
    _MAIN_TABLE = "job_ticks"


class EventLogStorage(_FromSettings, PostgresEventLogStorage):
    _MAIN_TABLE = "event_logs"

    def has_table(self, table_name: str) -> bool:
        """Asked for with nearly every event. A table that exists is remembered."""
        found: set[str] = self.__dict__.setdefault("_tables_found", set())
        if table_name not in found and super().has_table(table_name):
            found.add(table_name)
        return table_name in found

    def store_event(self, event: dg.EventLogEntry) -> None:
        self.store_event_batch([event])

    def store_event_batch(self, events: Sequence[dg.EventLogEntry]) -> None:
        rows = [self._event_to_row(event) for event in events]
        insert = f"INSERT INTO event_logs ({', '.join(rows[0])}) VALUES %s RETURNING id"
        with self._connect() as connection, connection.connection.cursor() as cursor:  # type: ignore[attr-defined]
            values = [tuple(row.values()) for row in rows]
            ids = [n for (n,) in psycopg2.extras.execute_values(cursor, insert, values, page_size=1000, fetch=True)]
        for _, alike in groupby(
            zip(events, ids, rows, strict=True), lambda e: (e[2]["dagster_event_type"], e[2]["asset_key"])
        ):
            group, group_ids, _ = zip(*alike, strict=True)
            if group[0].dagster_event_type in ASSET_EVENTS:
                with self.index_transaction() as connection:
                    self._store_asset_event_tags(connection, group, group_ids)
                    # The asset's own row only ever shows its last event.
                    self._store_asset_event(connection, group[-1], group_ids[-1])
            elif group[0].dagster_event_type in ASSET_CHECK_EVENTS:
                for event, event_id in zip(group, group_ids, strict=True):
                    self.store_asset_check_event(event, event_id)


def planned(context: dg.AssetExecutionContext) -> tuple[set[dg.AssetKey], set[dg.AssetKey]]:
    """The assets that this run is to materialize, and those of which it is to run a check."""
    plan = context.get_step_execution_context().execution_plan
    steps = (step for step in plan.steps if step.key in plan.step_keys_to_execute)
    outputs = [output.properties for step in steps for output in step.step_outputs]
    return (
        {output.asset_key for output in outputs if output.asset_key},
        {output.asset_check_key.asset_key for output in outputs if output.asset_check_key},
    )


def report(context: dg.AssetExecutionContext, materializations: Iterable[dg.AssetMaterialization]) -> None:
    """Logs them as one batch."""
    events, batch = list(materializations), str(uuid.uuid4())
    for event in events:
        place = DagsterEventBatchMetadata(batch, event is events[-1])
        dg.DagsterEvent.asset_materialization(context.get_step_execution_context(), event, place)
