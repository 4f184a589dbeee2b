"""What the loads on ClickHouse share.

ClickHouse has no transactions. So a load notes in the ledger what it is about to write, writes it in a way that can
be repeated, and records it as done last.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import ClassVar, Generic, TypeVar

from asset_checks.check import Finding
from asset_checks.subject import CheckedTable, Subject
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.clickhouse.table import ClickHouseTable
from dwh_assets.loading.backlog import Backlog
from dwh_assets.loading.pipeline import Checked, Entry
from dwh_assets.loading.request import Request
from dwh_assets.loading.state import message_files
from dwh_assets.loading.state.change_log import Change
from dwh_assets.loading.state.ledger import Day, Ledger, write_days
from dwh_assets.loading.state.results import offences
from dwh_assets.loading.verdict import Verdict
from resources import clock
from resources.clickhouse.session import ClickHouseSession
from resources.clickhouse.sql import day_or_none
from resources.engines import Engines
from resources.sql import NO_DAY

C = TypeVar("C", bound=ClickHouseTable, covariant=True)


@dataclass
class ClickHouseLoad(ABC, Generic[C]):
    """A subclass has the steps `stage_and_check` and `write`, and leaves what they did in `written`."""

    # Engine settings that suit this kind of load. Those of the project, the table file and the run come after them.
    tuning: ClassVar[Mapping[str, str]] = {}

    table: C
    request: Request
    catalog: Catalog
    ledger: Ledger
    backlog: Backlog
    engines: Engines
    session: ClickHouseSession = field(init=False)
    written: Entry = field(init=False)

    def has_news(self) -> bool:
        """Whether there is work that no change upstream announces."""
        return any(day.revisit for day in self.ledger.days(self.table.name).values()) or bool(self.expiring())

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Before a load, this ends the statements that a killed load of the table has left running."""
        with self.new_session() as self.session:
            if self.table.name in self.request.tables:
                self.session.end_others(f"dwh {self.table.name}")
            yield

    def new_session(self) -> AbstractContextManager[ClickHouseSession]:
        own = self.catalog.engine_settings(self.table) | self.request.settings_of(self.table)
        return self.engines.clickhouse.session({**self.tuning, **own, "log_comment": f"dwh {self.table.name}"})

    def stage_and_check(self) -> Checked:
        """Raw lines and rejects are written straight into their tables, so their loads stage nothing."""
        return Checked()

    @abstractmethod
    def write(self, verdict: Verdict) -> Sequence[Finding]: ...

    def take_back(self) -> bool:
        return False

    def finish(self, verdict: Verdict) -> Entry:
        return replace(self.written, rebuilt=set(self.written.rebuilt) - verdict.unpublished)

    @abstractmethod
    def audit(self) -> Checked: ...

    def audited(self, days: Iterable[date], findings: Iterable[Finding], lagging: Collection[date] = ()) -> Checked:
        """Returns an audit's result. A difference from an input is no fault while the table is behind that input."""
        name = self.table.name
        lagging = lagging or (self.ledger.unfinished_days(name) if self.table.inputs else ())

        def lags(finding: Finding) -> bool:
            return finding.check.category == "between layers" and (
                finding.day in lagging or self.backlog.is_behind(name)
            )

        # Nor is it a copy's fault that it differs from a table that has just failed its own audit.
        copied = (other for other in self.table.inputs if self.catalog[other].engine != self.table.engine)
        damaged = {one.day: n for n in copied for one in offences(self.ledger, n, "failed", mode="audit")}

        def explained(finding: Finding) -> Finding:
            if finding.check.category == "between layers" and (other := damaged.get(finding.day, damaged.get(NO_DAY))):
                return replace(finding, awaits=f"the repair of {other}")
            return replace(finding, awaits="the next sync") if lags(finding) else finding

        return Checked(list(map(explained, findings)), dict.fromkeys(days, 0))

    def subject(self, rows: str) -> Subject:
        """Checks write names in double quotes, inside which ClickHouse takes a backslash for an escape."""
        table, names = self.table, {name: name.replace("\\", "\\\\") for name in self.table.header.columns}
        types, key = {names[name]: table.types[name] for name in names}, tuple(names[name] for name in table.key)
        return Subject(CheckedTable(table.rows, types, key, table.day, day_or_none(table.day_sql)), rows)

    def census(self, rows: str, days: Iterable[date] | None = None) -> dict[date, int]:
        """The rows of each day in one of the table's stores."""
        return self.session.census(rows, self.table.day_sql, days)

    def expiring(self) -> set[date]:
        """The days that are old enough to go, and that no table still needs."""
        if not self.table.keep_days:
            return set()
        edge = clock.now().date() - timedelta(self.table.keep_days)
        days = self.ledger.days(self.table.name)
        old = {day for day, record in days.items() if day < edge and record.source.rows and not record.is_expired}
        return old and old - self.still_needed(old)

    def still_needed(self, days: set[date]) -> set[date]:
        """Returns the days that must not expire yet, because a table that reads them has not caught up."""
        name, needed = self.table.name, set()
        for reader in self.catalog.readers[name]:
            if self.ledger.table(reader).seen.get(name, 0) != self.ledger.table(name).seq:
                return days
            needed |= {day for day, record in self.ledger.days(reader).items() if record.reason or record.revisit}
        return needed

    def expire(self) -> None:
        """Drops expired days whole. A TTL would remove a day in pieces, even before its readers had loaded it."""
        if days := self.expiring():
            self.session.drop_days(self.table.store.rep, days)
            known = self.ledger.days(self.table.name)
            with self.ledger.writing(self.table.name) as books:
                write_days(books, self.table.name, {day: replace(known[day], rows=0, is_expired=True) for day in days})
                message_files.expire(books, self.table.name, days)


def change_of(days: Mapping[date, Day], before: Mapping[date, Day]) -> Change:
    """The change that writing those days whole has made."""
    counts = {day: (before.get(day, Day()).rows, record.rows) for day, record in days.items()}
    grown = {day: new - old for day, (old, new) in counts.items() if old or new}
    inserted, removed = (sum(max(sign * more, 0) for more in grown.values()) for sign in (1, -1))
    by_day = {day: (max(more, 0), min(counts[day]), max(-more, 0)) for day, more in grown.items()}
    return Change(inserted, sum(map(min, counts.values())), removed, grown, counts=by_day)
