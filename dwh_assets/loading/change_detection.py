"""Finds the days on which a source table differs from what was last loaded, with nothing but read access.

A fingerprint is a count of rows and the sum of their hashes. The ledger has one for each day of an extract. If the
source's fingerprint of the whole table equals their sum, nothing has changed.
"""

import hashlib
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import date, timedelta
from typing import Any, TypeVar

from dwh_assets.analysis.query import name_of, sql_name_of
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import SourceTable
from dwh_assets.loading.state.ledger import Day, Ledger
from resources.engines import Engines
from resources.errors import DwhError, UsageError
from resources.source import Fingerprint, Snapshot, UnreadableQuery, total
from resources.sql import NO_DAY

V = TypeVar("V")
# Changes are looked for first within this many days of the last day on record.
_RECENT_DAYS = 10


class ChangeDetector:
    """Sees each source through one snapshot, and asks it each question once, whichever thread wants to know."""

    def __init__(self, catalog: Catalog, engines: Engines, ledger: Ledger, cleanup: ExitStack) -> None:
        self._catalog = catalog
        self._settings = engines.settings
        self._sources = engines.sources
        self._ledger = ledger
        self._cleanup = cleanup
        self._answers: dict[tuple[str, str], Any] = {}
        self._locks: dict[tuple[str, str], threading.Lock] = {}
        self.notices: list[str] = []

    def snapshot(self, name: str) -> Snapshot:
        source, tables = self._sources[name], self._catalog.sources[name]
        return self._once("snapshot", name, lambda: self._cleanup.enter_context(source.snapshot(tables)))

    def is_open(self, source: str) -> bool:
        return ("snapshot", source) in self._answers

    def has_compared(self, table: SourceTable) -> bool:
        return ("total", table.name) in self._answers

    def changed_days(self, table: SourceTable) -> set[date]:
        current, known = self.days(table), self._ledger.days(table.name)
        changed = {d for d in {*current, *known} if current.get(d, Fingerprint()) != known.get(d, Day()).source}
        return changed | self._days_of_changed_parents(table)

    def total(self, table: SourceTable) -> Fingerprint:
        """The fingerprint of the whole source table. Raises if the table cannot be loaded at all."""
        return self._once("total", table.name, lambda: self._scan(table))

    def days(self, table: SourceTable) -> Mapping[date, Fingerprint]:
        """The fingerprint of each day that has rows in the source."""
        return self._once("days", table.name, lambda: self._fingerprint_days(table))

    def parents_digest(self, table: SourceTable, day: date) -> str:
        """Changes with that day of any table that this one is dated through, as its rows may have moved with theirs."""
        parents = []
        while table.header.dated_through:
            table = self._catalog.get(table.header.dated_through, SourceTable)
            parents.append(self.days(table).get(day))
        return hashlib.sha256(str(parents).encode()).hexdigest()[:16] if any(parents) else ""

    def _days_of_changed_parents(self, table: SourceTable) -> set[date]:
        if not table.header.dated_through:
            return set()
        known = self._ledger.days(table.name)
        days = {*known, *self.days(self._catalog.get(table.header.dated_through, SourceTable))}
        return {day for day in days if self.parents_digest(table, day) != known.get(day, Day()).parents}

    def _scan(self, table: SourceTable) -> Fingerprint:
        snapshot, query = self.snapshot(table.header.source), self._catalog.source_query(table)
        try:
            changed = snapshot.changed_types(query)
        except UnreadableQuery as error:
            advice = f"Correct the DSN, the grants or {table.file}."
            raise DwhError(f"{table.name} cannot be read from {error}. {advice}") from None
        for name, actual in changed.items():
            raise DwhError(
                f"{table.name}: the source's column {name} is {actual}, and the table file says "
                f"{query.columns[name]}. Change it in {table.file} and in the tables that read it."
            )
        if len(table.query.table_nodes) == 1:
            [source] = table.query.table_nodes
            self.notices += [
                f"{table.name}: {name_of(source)} has a column {name} that is not loaded. "
                f"Add it to {table.file}, or list it under leaves_out."
                for name in snapshot.columns(sql_name_of(source))
                if not table.query.may_read(name) and name not in table.header.leaves_out
            ]
        (fingerprint, first), start = snapshot.total(query), self._settings.first_day()
        if first and (first < str(start) or first.endswith("BC")):
            raise UsageError(
                f"{table.name}: the source has a row dated {first}, before DWH_START_DATE ({start}). "
                "Move the start date back, or correct the row."
            )
        return fingerprint

    def _fingerprint_days(self, table: SourceTable) -> dict[date, Fingerprint]:
        """Corrects the days on record, the likeliest first, until they add up to the table's total."""
        target, query = self.total(table), self._catalog.source_query(table)
        if not table.day:
            return {NO_DAY: target} if target.rows else {}
        days = {day: record.source for day, record in self._ledger.days(table.name).items() if record.source.rows}

        def correct(suspects: set[date] | None) -> None:
            for day in list(days) if suspects is None else suspects:
                days.pop(day, None)
            days.update(self.snapshot(table.header.source).fingerprints(query, suspects))

        last = min(max(days, default=NO_DAY), self._settings.today() + timedelta(self._catalog.project.days_ahead))
        if last != NO_DAY:
            if moved := self._days_of_changed_parents(table):
                correct(moved)
            if total(days) != target:
                correct({last + timedelta(n) for n in range(-_RECENT_DAYS, _RECENT_DAYS)} - moved)
        if total(days) != target or (last == NO_DAY and days):
            correct(None)
        return days

    def _once(self, question: str, about: str, ask: Callable[[], V]) -> V:
        with self._locks.setdefault((question, about), threading.Lock()):
            if (question, about) not in self._answers:
                self._answers[question, about] = ask()
            answer: V = self._answers[question, about]
            return answer
