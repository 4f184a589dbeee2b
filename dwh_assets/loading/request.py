"""What a run asks of its tables, and what comes of each table's load."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING

from dwh_assets.catalog.table import Engine, Table
from dwh_assets.loading.state.change_log import Change
from dwh_assets.loading.state.results import Result
from resources.sql import NO_DAY

if TYPE_CHECKING:
    import pandas as pd


def engine_of(setting: str) -> tuple[Engine, str]:
    """Returns the engine that a run's setting is for, and the setting's name on that engine."""
    name = setting.removeprefix("clickhouse.")
    return "greenplum" if name == setting else "clickhouse", name


@dataclass(frozen=True)
class Request:
    # The id of the Dagster run, which is also the batch_id of the rows that it writes.
    run_id: str
    tables: frozenset[str]
    # The days that a click or a backfill chose. A sync chooses none.
    days: frozenset[date] = frozenset()
    # Tables whose published rows are to be checked again, and not loaded.
    audits: frozenset[str] = frozenset()
    # Engine settings, which override those of the project and the table files.
    settings: Mapping[str, str] = field(default_factory=dict)
    # The tables that are missing or have another shape than their files, as the run finds when it starts.
    rebuilds: frozenset[str] = frozenset()
    # The other tables of the same Dagster run, if it loads them in several waves.
    later: frozenset[str] = frozenset()
    # The rows that a Python asset has handed over, by table.
    frames: Mapping[str, "pd.DataFrame"] = field(default_factory=dict)

    def days_of(self, table: Table) -> frozenset[date]:
        """The chosen days as that table has them: any day stands for the whole of an undated table."""
        return self.days if table.day or not self.days else frozenset({NO_DAY})

    def settings_of(self, table: Table) -> dict[str, str]:
        given = {engine_of(setting): value for setting, value in self.settings.items()}
        return {name: value for (engine, name), value in given.items() if engine == table.engine}


@dataclass(frozen=True)
class Outcome:
    change: Change = field(default_factory=Change)
    # The days that were published, with the rows that each has now.
    days: Mapping[date, int] = field(default_factory=dict)
    checks: tuple[str, ...] = ()
    results: tuple[Result, ...] = ()
    # Why what was asked for is not done. With any of these, the table's dependants in the run do not start.
    failures: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def summary(self) -> str:
        if self.change.bulk and not self.checks:
            return "up to date, with no rows to store"
        counts = {"inserted": self.change.inserted, "updated": self.change.updated, "removed": self.change.removed}
        flagged = {result.finding.check.name for result in self.results if result.status not in ("accepted", "due")}
        parts = [f"{rows:,} {what}" for what, rows in counts.items() if rows]
        return ", ".join([*parts, f"{len(set(self.checks) - flagged)} of {len(self.checks)} checks pass"])
