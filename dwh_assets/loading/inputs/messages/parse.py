"""The load of a feed's typed table: each line is parsed once, and then published, outranked or rejected."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from types import MappingProxyType

from asset_checks import messages as checks
from asset_checks.check import Finding
from dwh_assets.catalog.clickhouse.messages import MessageTable, RawTable, RejectTable
from dwh_assets.loading.inputs.messages.parser import ERROR_CLASSES, UsualLine, parser_of
from dwh_assets.loading.outputs.clickhouse.base import ClickHouseLoad
from dwh_assets.loading.pipeline import Checked, Entry
from dwh_assets.loading.state import message_files
from dwh_assets.loading.state.change_log import Change
from dwh_assets.loading.state.ledger import Day
from dwh_assets.loading.state.message_files import Arrival, day_of
from dwh_assets.loading.verdict import Verdict
from resources.clickhouse.session import ClickHouseSession
from resources.clickhouse.sql import among, arrived, listed, literal, quote, stamp
from resources.sql import Statements

SQL = Statements(__file__)
_REJECTED = among("_fate", ERROR_CLASSES)
# For fewer lines than this, compiling a pattern for the usual line costs more than it saves.
_MANY_LINES = 1_000_000
# For each arrival's _load_ts, how many of its lines have each fate. parse.sql lists the fates.
Fates = Mapping[str, Counter[str]]


class Parse(ClickHouseLoad[MessageTable]):
    # By default the engine gathers 256 MB, and then sorts and writes it on one core while the others wait.
    tuning = MappingProxyType(
        {
            "max_insert_threads": "2",
            "min_insert_block_size_bytes": str(24 << 20),
            "max_block_size": "16384",
            "preferred_block_size_bytes": str(8 << 20),
        }
    )

    @property
    def _raw(self) -> RawTable:
        return self.catalog.get(self.table.header.parses, RawTable)

    @property
    def _rejects(self) -> RejectTable:
        return self.table.reject_tables(self.catalog.by_name)[0]

    def stage_and_check(self) -> Checked:
        name, record = self.table.name, self.ledger.table(self.table.name)
        self._due, self._notes = due, _ = self._plan()
        stored = self.session.value(f"SELECT count() FROM {self.table.store.dist}") if due else 0
        # After a kill, a held day or a backfill, some of these lines may be published already.
        again = record.due or bool(stored and not record.version) or any(a.is_parsed is not None for a in due)
        self._again = again or bool(self.ledger.unpublished_days(name))
        self._fates = self._parse(due, self._again, stored) if due else {}
        return Checked(self._check_staged(due, self._fates) if due else [])

    def write(self, verdict: Verdict) -> list[Finding]:
        days, change, findings = dict[date, Day](), Change(), list[Finding]()
        if good := [arrival for arrival in self._due if arrival.day not in verdict.unpublished]:
            self._insert(good, self._fates, literal(self.request.run_id))
            days, change, findings = self._check_published(good, self._fates, self._again)
        if self._due:
            self.session.truncate(self.table.parsed.rep)
        self.written = Entry(change, days, judged=days, rebuilt=days, notes=self._notes)
        return findings

    def finish(self, verdict: Verdict) -> Entry:
        done = {a.at: _tally(self._fates[stamp(a.at)]) for a in self._due if a.day not in verdict.unpublished}
        return replace(super().finish(verdict), extra_writes=[partial(message_files.end_parses, self.table.name, done)])

    def audit(self) -> Checked:
        recorded = {day: record.rows for day, record in self.ledger.days(self.table.name).items()}
        found = self.census(self.table.rows)
        findings = checks.LINES_ARE_ACCOUNTED_FOR.compare_counts("messages", recorded, found)
        findings += checks.ONE_PER_KEY.find(self.session, self.subject(f"(SELECT * FROM {self.table.rows})"))
        return self.audited({*recorded, *found}, findings)

    def _plan(self) -> tuple[list[Arrival], tuple[str, ...]]:
        """Returns the arrivals to parse, and notes. One is parsed again only if the raw table has all its lines."""
        session = self.session
        kept = message_files.arrivals(self.ledger, self._raw.name, self.table.name)
        days = self.request.days | self.ledger.days_with_failures(self.table.name)
        chosen = [arrival for arrival in kept if arrival.is_parsed and arrival.day in days]
        counts = _by_arrival(session, self._raw.rows, arrived(arrival.at for arrival in chosen)) if chosen else {}
        whole = {arrival for arrival in chosen if counts.get(stamp(arrival.at)) == arrival.lines}
        expired = (days & self.ledger.days(self.table.name).keys()) - {arrival.day for arrival in kept}
        expired |= {arrival.day for arrival in chosen if arrival not in whole}
        notes = tuple(
            f"{self.table.name}, {day}: its lines have expired, so their messages stay as they are."
            for day in sorted(expired)
        )
        return [arrival for arrival in kept if not arrival.is_parsed or arrival in whole], notes

    def _parse(self, due: Sequence[Arrival], again: bool, stored: int) -> Fates:
        """Fills the parsed store with each line and its fate, and counts the fates."""
        session = self.session
        table, parsed, these = self.table, self.table.parsed, arrived(arrival.at for arrival in due)
        lines, count = f"{self._raw.rows} WHERE {these}", sum(arrival.lines for arrival in due)
        usual = [UsualLine(*row) for row in session.rows(SQL.usual_line(lines))] if count >= _MANY_LINES else []
        select = parser_of(table, lines, usual[0] if usual else None)
        session.truncate(parsed.rep)
        session.execute(f"INSERT INTO {parsed.dist} ({listed(parsed.columns)}) {select}")
        session.await_replicas(parsed.rep)
        session.execute(SQL.contest(parsed.dist, table.store.dist, listed(table.key), stored > count))
        session.await_replicas(parsed.rep)
        latest, values = [quote(name) for name in table.header.latest], listed(table.header.columns if again else ())
        session.execute(SQL.rank(parsed.dist, table.store.dist, listed(table.key), latest, values))
        if again:
            session.execute(SQL.keep(parsed.dist, table.rows, _REJECTED, these))
        session.await_replicas(parsed.rep)
        fates: dict[str, Counter[str]] = {stamp(arrival.at): Counter() for arrival in due}
        for moment, fate, count in session.rows(SQL.fates(parsed.dist)):
            fates[moment][fate] = count
        return fates

    def _check_staged(self, due: Sequence[Arrival], fates: Fates) -> list[Finding]:
        session, parsed = self.session, self.table.parsed.dist
        expected, found = _per_day(due, lambda a: a.lines), _per_day(due, lambda a: sum(_tally(fates[stamp(a.at)])))
        unknown = [
            (day, f"{key!r} is no declared key ({count:,} lines, first in {name})", count)
            for day, key, count, name in session.rows(SQL.unknown_keys(parsed))
        ]
        files = message_files.of_arrivals(self.ledger, self._raw.name, (arrival.at for arrival in due))
        sizes = {(stamp(file.arrived_at), file.name): file for file in files}
        all_rejected = [
            (day_of(file.arrived_at), f"every line of {name} is rejected, {_why(*first)}", count)
            for moment, name, count, first in session.rows(SQL.rejects_by_file(parsed, _REJECTED))
            if (file := sizes.get((moment, name))) and file.lines == count
        ]
        return [
            *checks.LINES_ARE_ACCOUNTED_FOR.compare_counts("lines", expected, found),
            *checks.KEYS_ARE_KNOWN.report(unknown),
            *checks.FILES_HAVE_MESSAGES.report(all_rejected),
        ]

    def _insert(self, good: Sequence[Arrival], fates: Fates, load_id: str) -> None:
        table, rejects, these = self.table, self._rejects.store, arrived(arrival.at for arrival in good)
        session = self.session
        message_files.begin_parses(self.ledger, table.name, (arrival.at for arrival in good))
        session.await_replicas(rejects.rep)
        if _by_arrival(session, rejects.dist, these):
            session.delete(rejects.rep, these)
        if any(_tally(fates[stamp(arrival.at)])[2] for arrival in good):
            session.execute(SQL.reject(rejects.dist, table.parsed.dist, _REJECTED, these, load_id))
            session.await_replicas(rejects.rep)
        session.execute(SQL.publish(table.store.dist, table.parsed.dist, listed(table.header.columns), these, load_id))
        session.await_replicas(table.store.rep)

    def _check_published(
        self, good: Sequence[Arrival], fates: Fates, again: bool
    ) -> tuple[dict[date, Day], Change, list[Finding]]:
        """Counts what was written. Returns the days' new records, the change, and any lines unaccounted for."""
        table, known, these = self.table, self.ledger.days(self.table.name), arrived(arrival.at for arrival in good)
        total: Counter[str] = sum((fates[stamp(arrival.at)] for arrival in good), Counter())
        if again or total["replaces"]:
            # A message of any day may have been replaced, so the whole table is counted.
            published = _by_arrival(self.session, table.rows, "true")
            rows = Counter(dict.fromkeys(known, 0))
            for moment, count in published.items():
                rows[date.fromisoformat(moment[:10])] += count
        else:
            published = _by_arrival(self.session, table.store.dist, these)
            rows = _per_day(good, lambda arrival: published.get(stamp(arrival.at), 0))
            rows.update({day: known[day].rows for day in rows if day in known})
        rejected = _by_arrival(self.session, self._rejects.rows, these)
        expected: dict[date, Counter[str]] = {arrival.day: Counter() for arrival in good}
        found: dict[date, Counter[str]] = {arrival.day: Counter() for arrival in good}
        for day, moment in ((arrival.day, stamp(arrival.at)) for arrival in good):
            messages, _, rejects = _tally(fates[moment])
            expected[day].update(messages=messages, rejects=rejects)
            found[day].update(messages=published.get(moment, 0), rejects=rejected.get(moment, 0))
        grown = {day: rows[day] - known.get(day, Day()).rows for day in {*rows, *expected}}
        grown = {day: more for day, more in grown.items() if more or day in expected}
        days = {day: replace(known.get(day, Day()), rows=rows[day]) for day in grown}
        net = sum(grown.values())
        change = Change(max(net, 0), total["replaces"], max(-net, 0), grown)
        return days, change, checks.LINES_ARE_ACCOUNTED_FOR.compare(expected, found)


def _tally(fates: Counter[str]) -> tuple[int, int, int]:
    """Counts the lines that are published, outranked and rejected."""
    rejected = sum(fates[name] for name in ERROR_CLASSES)
    return fates[""] - fates["outranked"] + fates["kept"], fates["outranked"], rejected - fates["kept"]


def _per_day(some: Iterable[Arrival], count: Callable[[Arrival], int]) -> Counter[date]:
    days: Counter[date] = Counter()
    for arrival in some:
        days[arrival.day] += count(arrival)
    return days


def _by_arrival(session: ClickHouseSession, rows: str, where: str) -> dict[str, int]:
    return dict(session.rows(f"SELECT toString(_load_ts), count() FROM {rows} WHERE {where} GROUP BY _load_ts"))


def _why(error_class: str, field: str, is_text: bool) -> str:
    if field:
        return f"the first as {error_class} for {field}"
    return "because " + ("a line must be one whole JSON object" if is_text else "it is not UTF-8")
