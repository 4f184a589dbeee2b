"""Sensors: one run for all that is due."""

import json
import time
from collections.abc import Collection

import dagster as dg

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import SourceTable, Table
from dwh_assets.definitions.keys import key_of
from dwh_assets.definitions.runs import ERROR_TAG, HELD_TAG, fail_dead_runs, is_marked
from dwh_assets.loading.turn import look
from resources.dagster_resources import engine_resources, injected_engines
from resources.engines import Engines
from resources.errors import DwhError
from resources.warehouse import is_locked

TICK_SECONDS = 15
# The sources' statistics can lag or be reset, so this often they are compared in full whatever those say.
VERIFY_SECONDS = 3600
LONGEST_BACK_OFF_SECONDS = 900


def sensors_of(catalog: Catalog, job_name: str) -> list[dg.SensorDefinition]:
    """Two, so that a source that is down does not stop the files."""
    roots = [table for table in catalog if isinstance(table, SourceTable) or not table.reads or table.is_landed]
    watched: dict[tuple[str, str], list[Table]] = {
        ("source_changes", "Loads the inserts, updates and deletes in the source databases."): [
            table for table in roots if not table.is_landed
        ],
        ("landing_files", "Loads the files in the landing folder."): [table for table in roots if table.is_landed],
    }
    return [
        _sensor(
            name,
            description,
            catalog,
            job_name,
            catalog.downstream(t.name for t in own) - {t.name for t in roots if t not in own},
        )
        for (name, description), own in watched.items()
        if own
    ]


def _sensor(
    name: str, description: str, catalog: Catalog, job_name: str, tables: Collection[str]
) -> dg.SensorDefinition:
    @dg.sensor(
        name=name,
        description=description,
        job_name=job_name,
        minimum_interval_seconds=TICK_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
        required_resource_keys=set(engine_resources(catalog.sources)),
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        engines = injected_engines(context.resources, catalog.sources)
        try:
            if reason := _busy(context, engines) or _backing_off(context, name):
                return dg.SkipReason(reason)
            return _request(context, catalog, engines, tables)
        except DwhError as error:
            return dg.SkipReason(str(error))

    return watch


def _busy(context: dg.SensorEvaluationContext, engines: Engines) -> str | None:
    if runs := fail_dead_runs(context.instance, engines.warehouse):
        return f"Run {runs[0].run_id[:8]} is under way."
    with engines.warehouse.session() as session:
        return "A command is loading the warehouse." if is_locked(session, "turn") else None


def _backing_off(context: dg.SensorEvaluationContext, name: str) -> str | None:
    """After a failure other than a held day. That needs none: it is not due until something changes."""
    records = context.instance.get_run_records(dg.RunsFilter(tags={"dagster/sensor_name": name}), limit=8)
    failures = 0
    for run in (record.dagster_run for record in records):
        if not run.is_failure_or_canceled or (is_marked(run, HELD_TAG) and not is_marked(run, ERROR_TAG)):
            break
        failures += 1
    if not failures:
        return None
    pause = min(TICK_SECONDS * 2 ** (failures - 1), LONGEST_BACK_OFF_SECONDS)
    left = (records[0].end_time or 0) + pause - time.time()
    return f"Run {records[0].dagster_run.run_id[:8]} failed. Trying again in {left:.0f} s." if left > 0 else None


def _request(
    context: dg.SensorEvaluationContext, catalog: Catalog, engines: Engines, tables: Collection[str]
) -> dg.RunRequest | dg.SkipReason:
    """The cursor only saves work: it notes the sources' activity when they were last found equal to the warehouse."""
    sources = {table.header.source for table in catalog.of_kind(SourceTable) if table.name in tables}
    activity = [engines.sources[name].activity(catalog.sources[name]) for name in sorted(sources)]
    seen, verified_at = _read_cursor(context.cursor)
    is_quiet = seen == activity and time.time() - verified_at < VERIFY_SECONDS
    with look(catalog, engines) as turn:
        if due := turn.due(tables, ask_sources=not is_quiet):
            context.update_cursor(None)
            selection = catalog.downstream(due).intersection(tables)
            return dg.RunRequest(asset_selection=[key_of(name) for name in sorted(selection)])
        if not is_quiet:
            context.update_cursor(json.dumps([activity, time.time()]))
        held = sum(day.state == "held" for name in tables for day in turn.ledger.days(name).values())
        return dg.SkipReason(
            " ".join(
                [
                    "The sources show no writes." if is_quiet and sources else "Nothing has changed.",
                    *[f"{held} held days wait for a change in what they read."] * bool(held),
                    *turn.survey.notices,
                ]
            )
        )


def _read_cursor(cursor: str | None) -> tuple[object, float]:
    try:
        seen, verified_at = json.loads(cursor or "")
        return seen, float(verified_at)
    except (ValueError, TypeError):
        return None, 0
