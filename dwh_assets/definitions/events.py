"""What came of a table's load, as the events of its step."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from dwh_assets.catalog.table import Table
from dwh_assets.definitions.keys import key_of
from dwh_assets.definitions.loader import Loader
from dwh_assets.definitions.partitions import report_days
from dwh_assets.definitions.runs import ERROR_TAG, HELD_TAG, mark
from dwh_assets.loading.request import Outcome
from dwh_assets.loading.run.scheduler import Scheduler
from dwh_assets.loading.state.completeness import why_partial
from dwh_assets.loading.state.results import Result, standing
from dwh_assets.loading.wording import abridged
from resources.dagster_internals import open_gates
from resources.errors import DwhError

IS_COMPLETE = "table_is_complete"

Event = dg.MaterializeResult[None] | dg.AssetCheckEvaluation | dg.Output[None]


def events_of(table: Table, context: dg.AssetExecutionContext, loader: Loader) -> Iterator[Event]:
    try:
        scheduler = loader.scheduler(context)
        outcome = scheduler.outcome(table.name)
        for note in abridged(outcome.notes):
            context.log.warning(note)
        if table.name in scheduler.request.tables:
            report_days(table, context, scheduler, outcome)
            if not outcome.failures:
                yield _materialization(table, scheduler, outcome)
        yield from _check_results(table, context, scheduler, outcome)
    except Exception as error:
        mark(context.instance, context.run.run_id, ERROR_TAG)
        loader.tell(str(error) if isinstance(error, DwhError) else f"{table.name}: {error!r}", context)
        if isinstance(error, DwhError):
            raise dg.Failure(str(error), allow_retries=False) from None
        raise
    if outcome.failures:
        mark(context.instance, context.run.run_id, HELD_TAG)
        message = "\n".join(abridged(outcome.failures))
        loader.tell(message, context)
        raise dg.Failure(message, allow_retries=False)


def _materialization(table: Table, scheduler: Scheduler, outcome: Outcome) -> dg.MaterializeResult[None]:
    change = outcome.change
    counts = {"inserted": change.inserted, "updated": change.updated, "removed": change.removed}
    return dg.MaterializeResult(
        asset_key=key_of(table.name),
        metadata={"dagster/row_count": scheduler.turn.ledger.rows(table.name), **counts},
        # Only the ledger knows whose days a changed row reaches. Dagster would call them all out of date.
        data_version=dg.DataVersion(table.version),
    )


def _check_results(
    table: Table, context: dg.AssetExecutionContext, scheduler: Scheduler, outcome: Outcome
) -> Iterator[Event]:
    """Of every selected check that has ever run: the UI hides a result that is older than the materialization."""
    on_record = standing(scheduler.turn.ledger, table.name)
    has_run = {*outcome.checks, *on_record}
    specs = [spec for spec in context.assets_def.check_specs if spec.key in context.selected_asset_check_keys]
    for spec in (spec for spec in specs if spec.name in has_run):
        results = [result for result in outcome.results if result.finding.check.name == spec.name]
        faults = [result for result in results if result.status not in ("accepted", "due")]
        # A good day never hides a bad one: a check stays failed while any day's latest result is.
        earlier = on_record.get(spec.name, {})
        messages = list(dict.fromkeys([*(result.message for result in results), *earlier]))
        if spec.name not in outcome.checks:
            messages.insert(0, "Not run this time. This is its latest result.")
        is_error = any(earlier.values()) or any(result.status == "failed" for result in faults)
        # Unlike an AssetCheckResult, this can show a day that is still held as an error without failing the step.
        yield dg.AssetCheckEvaluation(
            asset_key=spec.asset_key,
            check_name=spec.name,
            passed=not faults and not earlier,
            severity=dg.AssetCheckSeverity.ERROR if is_error else dg.AssetCheckSeverity.WARN,
            description="\n\n".join(abridged(messages)) or None,
            metadata=_evidence(faults),
            blocking=spec.blocking and bool(outcome.failures),
        )
    for spec in (spec for spec in specs if spec.name == IS_COMPLETE):
        why = why_partial(scheduler.turn.ledger, scheduler.turn.catalog, table.name)
        yield dg.AssetCheckEvaluation(
            asset_key=spec.asset_key,
            check_name=spec.name,
            passed=not why,
            severity=dg.AssetCheckSeverity.WARN,
            description=why and f"{table.name} is partial, because {why}.",
        )
    if not outcome.failures:
        yield from open_gates(context, (spec.key for spec in specs))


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
