"""The end of a load: its entries in the change log, the ledger and dq, and the commit that publishes it all."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING

from asset_checks.check import Phase
from asset_checks.subject import Fingerprint, Subject
from dwh_assets.catalog.table import SelectTable, WarehouseTable
from dwh_assets.loading.load import Outcome, Request
from dwh_assets.loading.outputs.warehouse.writer import Candidate, Writer
from dwh_assets.loading.scope import Scope
from dwh_assets.loading.state.change_log import Change
from dwh_assets.loading.state.ledger import Day, State, bookkeeping
from dwh_assets.loading.state.results import write_results
from dwh_assets.loading.verdict import Verdict
from resources.sql import Statements, literal

if TYPE_CHECKING:
    from dwh_assets.loading.warehouse_load import WarehouseLoad

SQL = Statements(__file__)
# Past both of these, following the changed rows one by one costs a dependant more than recomputing itself.
_BULK_ROWS, _BULK_SHARE = 100_000, 0.4
_STALE_STATISTICS = 0.1


@dataclass(frozen=True)
class Staged:
    scope: Scope
    candidate: Candidate
    subject: Subject


@dataclass(frozen=True)
class Entry:
    load: "WarehouseLoad[WarehouseTable]"
    writer: Writer
    staged: Staged
    verdict: Verdict
    written: Change

    def commit(self, request: Request) -> Outcome:
        load, session, name = self.load, self.writer.session, self.load.table.name
        known, before, days = load.ledger.days(name), load.ledger.table(name), self._day_records()
        rows = sum(record.rows for record in {**known, **days}.values())
        change = self._log(days, rows)
        unanalyzed = 0 if self.staged.candidate.in_place else before.unanalyzed_rows + change.rows
        is_stale = unanalyzed > _STALE_STATISTICS * rows
        self.writer.finish(analyze=is_stale)
        with bookkeeping(session):
            # A backfill of an extract leaves its other held days as they are, so the next sync must try them.
            due = bool(load.ledger.open_days(name).keys() - days.keys())
            load.record(session, days, change, due=due, unanalyzed_rows=0 if is_stale else unanalyzed)
            self._write_results(request.batch_id)
        if is_stale:
            session.vacuum([load.table.relation])

        verdict, chosen = self.verdict, load.chosen(request)
        touched = {*self._rebuilt, *change.days, *(days.keys() - known)}.intersection(days) - verdict.withheld
        # A day that was held already stops nobody again, or a busy source would keep the dependants from ever running.
        newly_held = {day: why for day, why in verdict.held.items() if known.get(day, Day()).state != "held"}
        stopping = {**verdict.waiting, **verdict.held} if chosen else newly_held
        return Outcome(
            change,
            days={day: days[day].rows for day in touched},
            checks=tuple(check.name for check in load.checks(Phase.STAGED, Phase.WRITTEN)),
            results=verdict.results,
            failures=tuple(why for day, why in sorted(stopping.items()) if not chosen or day in chosen),
        )

    @cached_property
    def _withheld(self) -> frozenset[date]:
        return self.verdict.withheld | self.staged.scope.onlookers

    @cached_property
    def _rebuilt(self) -> set[date]:
        """The days that were published in full."""
        return {day for day in self.staged.subject.days - self._withheld if self.staged.scope.covers(day)}

    def _day_records(self) -> dict[date, Day]:
        load, subject, withheld = self.load, self.staged.subject, self._withheld
        known, held, waiting = load.ledger.days(load.table.name), self.verdict.held, self.verdict.waiting
        lingering = self.writer.lingering_days(withheld) if withheld and not self.staged.candidate.in_place else {}
        rejects = dict(self.writer.session.rows(SQL.rejects_by_day())) if load.quarantining() else {}
        records = {
            day: replace(known[day], rows=known[day].rows + more)
            for day, more in self.written.days.items()
            if day in known
        }
        for day in self.staged.scope.onlookers.intersection(records):
            # It has lost a row to another day, so it no longer is what its fingerprint says.
            records[day] = replace(records[day], source=Fingerprint(), revisit=True)
        for day in (subject.days | withheld) - self.staged.scope.onlookers:
            record = records.get(day) or known.get(day, Day())
            if day in self._rebuilt:
                staged = subject.census[day].rows if day in subject.census else 0
                record = replace(record, rows=staged - rejects.get(day, 0) + lingering.get(day, 0))
            elif day not in known:
                record = Day(rows=self.written.days.get(day, 0))
            state: State = "held" if day in held else "waiting" if day in waiting else "loaded"
            record = replace(
                record, state=state, reason=held.get(day) or waiting.get(day, ""), revisit=day in lingering
            )
            records[day] = load.day_record(day, subject, record)
        return records

    def _log(self, days: dict[date, Day], rows: int) -> Change:
        """Keeps the changed rows for the dependants, or else tells them to recompute themselves whole."""
        load, table, change = self.load, self.load.table, self.written
        before = load.ledger.table(table.name)
        if self.staged.candidate.in_place:
            change = Change(rows, days={day: record.rows for day, record in days.items() if record.rows}, bulk=True)
        if change.bulk or before.version != table.version or change.rows > max(_BULK_ROWS, _BULK_SHARE * rows):
            self.writer.drop_log()
            return replace(change, bulk=True)
        readers = (load.catalog[name] for name in load.catalog.readers[table.name])
        if change and any(isinstance(reader, SelectTable) and table.name in reader.inputs for reader in readers):
            self.writer.log(before.seq + 1, load.read_upto())
        return change

    def _write_results(self, batch_id: str) -> None:
        load, session, subject, verdict = self.load, self.writer.session, self.staged.subject, self.verdict
        name, published = load.table.name, subject.days - self._withheld
        session.execute(
            SQL.forget_results(name, self._rebuilt, verdict.blocked, load.checks(Phase.STAGED, Phase.WRITTEN))
        )
        # A day that was withheld has not passed the checks of the written table.
        for days, checks in (
            (verdict.withheld - verdict.blocked.keys(), load.checks(Phase.STAGED)),
            (published, load.checks(Phase.STAGED, Phase.WRITTEN)),
        ):
            results = [r for r in verdict.results if r.finding.day in days]
            if days:
                write_results(session, name, "load", batch_id, checks, days, results)
        for check in load.checks(Phase.STAGED):
            check.keep(subject, batch_id)
        if load.quarantining():
            session.execute(SQL.keep_rejects(load.table, literal(batch_id)))
