"""What came of a table's load, as the events of its step."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import Any

import dagster as dg

from dwh_assets.catalog.table import Table
from dwh_assets.definitions.keys import key_of
from dwh_assets.definitions.loader import Loader
from dwh_assets.definitions.runs import ERROR_TAG, HELD_TAG
from dwh_assets.loading.batch import Batch
from dwh_assets.loading.load import Outcome
from dwh_assets.loading.results import Result, abridged
from resources.dagster_internals import report
from resources.errors import DwhError

Event = dg.MaterializeResult[None] | dg.AssetCheckResult


def events_of(table: Table, context: dg.AssetExecutionContext, loader: Loader) -> Iterator[Event]:
    try:
        batch = loader.batch(context)
        if table.name in batch.request.audits:
            # Dagster may skip the steps after a failed check, and the run's end would cut their audits short.
            batch.finish()
        outcome = batch.outcome(table.name)
    except DwhError as error:
        context.instance.add_run_tags(context.run.run_id, {ERROR_TAG: "true"})
        raise dg.Failure(str(error), allow_retries=False) from None
    for note in abridged(outcome.notes):
        context.log.warning(note)
    if table.name in batch.request.tables:
        yield from _materializations(table, context, batch, outcome)
    yield from _check_results(table, context, batch, outcome)
    if outcome.failures:
        context.instance.add_run_tags(context.run.run_id, {HELD_TAG: "true"})
        if table.name in batch.request.tables:
            raise dg.Failure("\n".join(abridged(outcome.failures)), allow_retries=False)


def _materializations(
    table: Table, context: dg.AssetExecutionContext, batch: Batch, outcome: Outcome
) -> Iterator[Event]:
    key, turn, change = key_of(table.name), batch.turn, outcome.change
    first, today = turn.settings.first_day(), turn.settings.today()
    days: Mapping[date, int | None] = outcome.days
    if not table.day and days and not batch.request.days:
        # An undated table stands for every day up to today.
        reported = context.instance.get_materialized_partitions(key)
        past = (first + timedelta(n) for n in range((today - first).days))
        days = dict.fromkeys([*(day for day in past if str(day) not in reported), today])
    # The result below covers the chosen days, but only all of them at once.
    covered = batch.request.days if not outcome.failures else frozenset()
    last = today + timedelta(turn.catalog.project.days_ahead)
    version = {"dagster/code_version": table.version}
    report(
        context,
        (
            dg.AssetMaterialization(key, partition=str(day), metadata=_day_rows(rows), tags=version)
            for day, rows in sorted(days.items())
            if first <= day <= last and day not in covered
        ),
    )
    if not outcome.failures:
        for day in covered & days.keys():
            context.add_asset_metadata(_day_rows(days[day]), key, str(day))
        counts = {"inserted": change.inserted, "updated": change.updated, "removed": change.removed}
        yield dg.MaterializeResult(
            asset_key=key, metadata={"dagster/row_count": turn.ledger.rows(table.name), **counts}
        )


def _day_rows(rows: int | None) -> dict[str, int]:
    return {} if rows is None else {"dagster/partition_row_count": rows}


def _check_results(table: Table, context: dg.AssetExecutionContext, batch: Batch, outcome: Outcome) -> Iterator[Event]:
    """Of every selected check that has ever run, or the UI would show it as skipped in the place of its last result."""
    on_record = batch.turn.ledger.read(
        "SELECT check_name, CASE WHEN status IN ('failed', 'warned', 'quarantined') THEN message END, min(day)"
        " FROM dq.results WHERE table_name = %s GROUP BY 1, 2 ORDER BY 3",
        table.name,
    )
    has_run = {*outcome.checks, *(check for check, _, _ in on_record)}
    for name in has_run.intersection(key.name for key in context.selected_asset_check_keys):
        results = [result for result in outcome.results if result.finding.check.name == name]
        faults = [result for result in results if result.status not in ("accepted", "due")]
        # A good day never hides a bad one: a check stays failed while any day's latest result is.
        standing = [message for check, message, _ in on_record if check == name and message]
        messages = list(dict.fromkeys([*(result.message for result in results), *standing]))
        if name not in outcome.checks:
            messages.insert(0, "Not run this time. This is its latest result.")
        stops = any(result.status == "failed" and result.message in "\n".join(outcome.failures) for result in faults)
        yield dg.AssetCheckResult(
            asset_key=key_of(table.name),
            check_name=name,
            passed=not faults and not standing,
            severity=dg.AssetCheckSeverity.ERROR if stops else dg.AssetCheckSeverity.WARN,
            description="\n".join(abridged(messages)) or None,
            metadata=_evidence(faults),
        )


def _evidence(results: Sequence[Result]) -> dict[str, Any]:
    if not results:
        return {}
    rows = [dg.TableRecord(dict(row)) for row in results[0].finding.sample]
    return {
        "days": len(results),
        "rows": sum(result.finding.rows for result in results),
        **({"sample": dg.MetadataValue.table(rows)} if rows else {}),
        **({"query": results[0].query} if results[0].query else {}),
    }
