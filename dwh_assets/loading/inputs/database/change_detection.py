"""Which days of the source tables differ from what was last loaded, with nothing but read access."""

import hashlib
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from datetime import date, timedelta
from typing import Any, TypeVar

from asset_checks.subject import Fingerprint, total
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import SourceTable
from dwh_assets.loading.inputs.database.source_schema import require_declared_types, unread_columns
from dwh_assets.loading.inputs.database.source_sql import SourceSql
from dwh_assets.loading.state.ledger import Day, Ledger
from resources.engines import Engines
from resources.errors import UsageError
from resources.postgres.source import Snapshot
from resources.sql import NO_DAY

V = TypeVar("V")
# Changes are looked for first within this many days of the last day on record.
_RECENT_DAYS = 10


class Survey:
    """Each source is seen through one snapshot, and asked each question once, whichever thread asks."""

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

    def has_seen(self, table: SourceTable) -> bool:
        return ("total", table.name) in self._answers

    def total(self, table: SourceTable) -> Fingerprint:
        """Raises if the table cannot be loaded at all."""
        return self._once("total", table.name, lambda: self._scan(table))

    def days(self, table: SourceTable) -> Mapping[date, Fingerprint]:
        return self._once("days", table.name, lambda: self._fingerprint_days(table))

    def basis(self, table: SourceTable, day: date) -> str:
        """Changes with the day of any table that this one is dated through: its rows may have moved with theirs."""
        parents = [self.days(parent).get(day) for parent in SourceSql(table, self._catalog).chain[1:]]
        return hashlib.sha256(str(parents).encode()).hexdigest()[:16] if any(parents) else ""

    def differing(self, table: SourceTable) -> set[date]:
        current, known = self.days(table), self._ledger.days(table.name)
        changed = {d for d in {*current, *known} if current.get(d, Fingerprint()) != known.get(d, Day()).source}
        return changed | self._parents_changed(table)

    def _parents_changed(self, table: SourceTable) -> set[date]:
        if not table.header.dated_through:
            return set()
        known = self._ledger.days(table.name)
        days = {*known, *self.days(self._catalog.get(table.header.dated_through, SourceTable))}
        return {day for day in days if self.basis(table, day) != known.get(day, Day()).basis}

    def _scan(self, table: SourceTable) -> Fingerprint:
        with self.snapshot(table.header.source).session() as session:
            require_declared_types(session, table)
            self.notices += unread_columns(session, table)
            [(rows, hashed, first)] = session.query(SourceSql(table, self._catalog).total())
        start = self._settings.first_day()
        if first and (first < str(start) or first.endswith("BC")):
            raise UsageError(
                f"{table.name}: the source has a row dated {first}, before DWH_START_DATE ({start}). "
                "Move the start date back, or correct the row."
            )
        return Fingerprint(rows, int(hashed))

    def _fingerprint_days(self, table: SourceTable) -> dict[date, Fingerprint]:
        """Corrects the days on record, the likeliest first, until they add up to the table's total."""
        target, sql = self.total(table), SourceSql(table, self._catalog)
        if not table.day:
            return {NO_DAY: target} if target.rows else {}
        days = {day: record.source for day, record in self._ledger.days(table.name).items() if record.source.rows}
        for suspects in self._suspects(table, days, lambda: total(days) == target):
            with self.snapshot(table.header.source).session() as session:
                # The planner expects a group for each moment, not for each day, and so sees no use in a second core.
                session.configure({"parallel_tuple_cost": "0.001"})
                found = session.query(sql.fingerprints("true" if suspects is None else sql.on_days(suspects, session)))
            for day in list(days) if suspects is None else suspects:
                days.pop(day, None)
            days.update({day or NO_DAY: Fingerprint(rows, int(hashed)) for day, rows, hashed in found})
        return days

    def _suspects(
        self, table: SourceTable, known: Collection[date], adds_up: Callable[[], bool]
    ) -> Iterator[set[date] | None]:
        """Sets of days to fingerprint. None is all of them."""
        last = min(max(known, default=NO_DAY), self._settings.today() + timedelta(self._catalog.project.days_ahead))
        if last != NO_DAY:
            if moved := self._parents_changed(table):
                yield moved
            if not adds_up():
                yield {last + timedelta(n) for n in range(-_RECENT_DAYS, _RECENT_DAYS)} - moved
        if not adds_up() or (last == NO_DAY and known):
            yield None

    def _once(self, question: str, about: str, ask: Callable[[], V]) -> V:
        with self._locks.setdefault((question, about), threading.Lock()):
            if (question, about) not in self._answers:
                self._answers[question, about] = ask()
            answer: V = self._answers[question, about]
            return answer
