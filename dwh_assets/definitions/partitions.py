"""Keeps the partitions that Dagster shows in step with the days in the ledger."""

from collections.abc import Iterable
from datetime import date, timedelta

import dagster as dg

from dwh_assets.catalog.table import Table
from dwh_assets.definitions.keys import key_of
from dwh_assets.loading.request import Outcome
from dwh_assets.loading.run.scheduler import Scheduler
from dwh_assets.loading.run.turn import Turn
from dwh_assets.loading.state.ledger import Day
from resources.dagster_internals import (
    describe_partitions,
    failed_partitions,
    materialized_partitions,
    report_attempted,
    report_materialized,
)


def report_days(table: Table, context: dg.AssetExecutionContext, scheduler: Scheduler, outcome: Outcome) -> None:
    """The days that the load published or held. They need not be those that the run covers."""
    key, turn, chosen = key_of(table.name), scheduler.turn, scheduler.request.days
    first, today = turn.engines.settings.first_day(), turn.engines.settings.today()
    last = today + timedelta(turn.catalog.project.days_ahead)
    known = turn.ledger.days(table.name)

    def described(days: Iterable[date]) -> dict[str, dict[str, int]]:
        return {
            str(day): {"dagster/partition_row_count": known.get(day, Day()).rows} if table.day else {}
            for day in sorted(days)
            if first <= day <= last
        }

    published = set(outcome.days)
    held = {day for day, record in known.items() if record.state == "held"}
    if not table.day:
        published, held = ({today} if days and not chosen else set() for days in (published, held))
    if not chosen and (table.day or not turn.ledger.unpublished_days(table.name)):
        published |= _shown_wrongly(table, context.instance, turn) - held
    # The step's own result covers the chosen days, but only all of them at once.
    covered = frozenset() if outcome.failures else chosen
    report_materialized(context, key, table.version, described(published - covered))
    describe_partitions(context, key, described(covered))
    if outcome.failures:
        report_attempted(context, key, list(described(held - chosen)))


def _shown_wrongly(table: Table, instance: dg.DagsterInstance, turn: Turn) -> set[date]:
    """After a sync: the days that are current, and that Dagster shows as missing or failed.

    A run may die between publishing and reporting, and a failed run fails the days of tables that it never started.
    """
    key, first = key_of(table.name), turn.engines.settings.first_day()
    # An undated table stands for every day up to today.
    past = (first + timedelta(n) for n in range((turn.engines.settings.today() - first).days + 1))
    loaded = set(turn.ledger.days(table.name) if table.day else past)
    materialized = set(map(date.fromisoformat, materialized_partitions(instance, key)))
    failed = set(map(date.fromisoformat, failed_partitions(instance, key)))
    if failed:
        failed -= {day for name in turn.catalog.upstream([table.name]) for day in turn.ledger.unpublished_days(name)}
    return (loaded - materialized - turn.ledger.unpublished_days(table.name).keys()) | failed
