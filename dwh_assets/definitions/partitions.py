"""The days that Dagster offers, and what the ledger says of each."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Self

import dagster as dg

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import Table
from dwh_assets.loading.run.turn import Turn
from dwh_assets.loading.state.coverage import covered_until
from resources.settings import Settings
from resources.sql import NO_DAY


def last_partition(catalog: Catalog, settings: Settings) -> date:
    """Dagster counts a day that has yet to come as missing, so there is none unless the project asks for them."""
    project = catalog.project
    return settings.last_day() + timedelta(project.days_ahead if "days_ahead" in project.model_fields_set else 0)


def daily_partitions(catalog: Catalog, settings: Settings) -> dg.DailyPartitionsDefinition:
    ahead = (last_partition(catalog, settings) - settings.today()).days
    return dg.DailyPartitionsDefinition(
        start_date=str(settings.first_day()), timezone=settings.timezone, end_offset=ahead + 1
    )


@dataclass(frozen=True)
class Partitions:
    """One table's partitions, as the ledger has them."""

    # Those that readers can rely on. A day that is held or waiting is among them if it has rows from before.
    published: frozenset[date] = frozenset()
    # Each held day, with the reason.
    held: tuple[tuple[date, str], ...] = ()
    # Those that cannot ever have been published.
    unloaded: frozenset[date] = frozenset()

    @classmethod
    def of(cls, table: Table, turn: Turn) -> Self:
        settings, ledger = turn.engines.settings, turn.ledger
        first, today, known = settings.first_day(), settings.last_day(), ledger.days(table.name)
        every = frozenset(
            first + timedelta(n) for n in range((last_partition(turn.catalog, settings) - first).days + 1)
        )
        if not ledger.table(table.name).version:
            return cls(unloaded=every)
        published = {day for day, record in known.items() if record.state == "loaded" or record.rows}
        held = {day: record.reason for day, record in known.items() if record.state == "held"}
        if not table.day:
            # An undated table stands for every day so far. If it is held, the last one shows that.
            past = frozenset(day for day in every if day <= today and (published or not known))
            return cls(past, ((today, held[NO_DAY]),) if NO_DAY in held and today in every else ())
        until, unrecorded = min(covered_until(ledger, turn.catalog, table.name), today), every.difference(known)
        empty = {day for day in unrecorded if day <= until}
        # Such a day may have rows in an input that this table has yet to follow.
        if not (empty and any(map(turn.backlog.is_behind, turn.catalog.built_from([table.name])))):
            published |= empty
        return cls(every & published, tuple(one for one in sorted(held.items()) if one[0] in every), unrecorded - empty)
