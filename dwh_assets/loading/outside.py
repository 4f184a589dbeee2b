"""The inputs that no change log covers: the clock, functions, views, and the tables that other tools load.

The ledger has digests of them, as each table's last load found them. A table is recomputed whole when one has moved.
"""

import hashlib
import threading
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from typing import Literal, NamedTuple

from asset_checks.rules import QueryRule
from dwh_assets.analysis.mentions import Name, Pace, mentions
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.table import SelectTable, Table, WarehouseTable
from dwh_assets.catalog.unstored import ExternalTable, ViewTable
from dwh_assets.loading.state import results
from dwh_assets.loading.state.ledger import Ledger
from resources.postgres import objects
from resources.postgres.session import Server, Session, StatementError

# What decides a table's rows, and what decides only the verdicts of its rules.
Part = Literal["rows", "rules"]
_PARTS: tuple[Part, ...] = ("rows", "rules")


@dataclass
class Reach:
    """All that some SQL depends on, through the functions that it calls and the views that those read."""

    pace: Pace = Pace.NEVER
    # The pace of what an audit cannot set back to the moment of a load.
    unpinned_pace: Pace = Pace.NEVER
    found: set[objects.Object] = field(default_factory=set)
    # The project's own tables, whose publishes the ledger counts.
    tables: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.pace or self.found or self.tables)

    def quicken(self, pace: Pace) -> None:
        self.pace, self.unpinned_pace = max(self.pace, pace), max(self.unpinned_pace, pace)


class Moved(NamedTuple):
    """What a load must do again, although no change log shows a reason."""

    rows: bool = False
    # The days on which a rule's last finding may no longer hold, and whether the rules run again on every day.
    flagged_days: frozenset[date] = frozenset()
    rules: bool = False


class Outside:
    """Asks each question once in a turn. With `waits_for_refresh`, a volatile table is due only by its interval."""

    def __init__(self, catalog: Catalog, ledger: Ledger, warehouse: Server, waits_for_refresh: bool) -> None:
        self._catalog = catalog
        self._ledger = ledger
        self._warehouse = warehouse
        self._waits_for_refresh = waits_for_refresh
        self._guard = threading.RLock()
        self._objects: dict[tuple[str, bool], list[objects.Object]] = {}
        self._reaches: dict[tuple[str, Part], Reach] = {}
        self._fingerprints: dict[str, tuple[int, int] | str] = {}
        self._begun: dict[str, Moved] = {}

    def is_due(self, table: Table, scan: bool = True) -> bool:
        """Without `scan`, no table's rows are read."""
        # The clock counts once in a turn, or a volatile table would be due for ever.
        now = None if table.name in self._begun else self._now
        if isinstance(table, ViewTable):
            return bool(now) and not self.relation(table.name)
        return any(self._moved(table, now, scan))

    def begin_load(self, table: Table, session: Session) -> dict[str, str]:
        """Returns the digests for the ledger. The load's transaction may begin on a later day than the turn did."""
        is_timed = self._reach(table, "rows") or self._reach(table, "rules")
        self._begun[table.name] = self._moved(table, session.value("SELECT now()") if is_timed else None)
        kind = {"external": "true"} if isinstance(table, ExternalTable) else {}
        return kind | self._digests(table, "rows", scan=True) | self._digests(table, "rules", scan=True)

    def moved(self, table: Table) -> Moved:
        """As of the table's load, which has begun."""
        return self._begun.get(table.name, Moved())

    def moment_of_audit(self, table: Table) -> datetime | None:
        """The moment of the last load, if the table's SQL reads the clock and the table is not being loaded."""
        is_timed = table.name not in self._begun and self._reach(table, "rows").pace
        return self._ledger.table(table.name).loaded_at if is_timed else None

    def is_ahead(self, table: Table) -> bool:
        """Whether an audit may find other rows than the last load did, and by no fault of that load."""
        externals = (self._catalog[name] for name in table.reads if isinstance(self._catalog[name], ExternalTable))
        return self._is_circular(table) or any(
            self._has_moved(one, "rows", self._reach(one, "rows").unpinned_pace, self._now, scan=True)
            for one in (table, *externals)
        )

    def tables_read(self, table: Table) -> set[str]:
        """The project's tables that the table reads only through functions and views. They are loaded before it."""
        return {name for name in self._hidden(table) if table.name not in self._upstream(name)}

    def activity(self, names: Collection[str]) -> list[str]:
        """A hint that changes when another tool writes to what these tables read, if they read any such table."""
        reaches = (self._reach(self._catalog[name], part) for name in names for part in _PARTS)
        if not (scanned := {one.full_name for reach in reaches for one in reach.found if one.holds_rows}):
            return []
        with self._warehouse.session() as session:
            return [objects.activity(session, scanned)]

    def relation(self, name: str) -> objects.Object | None:
        schema, _, own = name.partition(".")
        return next(self._find([(schema, own)], are_functions=False), None)

    def fingerprint(self, table: objects.Object) -> tuple[int, int] | str:
        """An error serves as one, so that it fails the tables that read this one and no others."""
        if table.relation not in self._fingerprints:
            with self._warehouse.session() as session:
                try:
                    self._fingerprints.setdefault(table.relation, objects.fingerprint(session, table.relation))
                except StatementError as error:
                    self._fingerprints.setdefault(table.relation, str(error))
        return self._fingerprints[table.relation]

    def _moved(self, table: Table, now: datetime | None, scan: bool = True) -> Moved:
        pace = self._reach(table, "rows").pace
        # A table that reads itself, or one of its dependants, would never be up to date.
        rows = self._has_moved(table, "rows", Pace.ALWAYS if self._is_circular(table) else pace, now, scan)
        if not self._has_moved(table, "rules", self._reach(table, "rules").pace, now, scan):
            return Moved(rows)
        assert isinstance(table, WarehouseTable)
        moving = {name for name, rule in table.header.checks.items() if self._reach_of([rule])}
        flagged = frozenset(one.day for one in results.offences(self._ledger, table.name) if one.check in moving)
        # An extract or a feed would have to fetch each day again for it, so there it is left to the audit.
        queries = (check.name for check in checks_of(table, self._catalog) if isinstance(check, QueryRule))
        return Moved(rows, flagged, isinstance(table, SelectTable) and not moving.isdisjoint(queries))

    def _has_moved(self, table: Table, part: Part, pace: Pace, now: datetime | None, scan: bool) -> bool:
        if now and pace and (then := self._ledger.table(table.name).loaded_at):
            refresh_every = self._catalog.refresh_every(table)
            is_resting = self._waits_for_refresh and then <= now < then + refresh_every
            if then.date() != now.date() or (pace == Pace.ALWAYS and not is_resting):
                return True
        recorded = self._ledger.table(table.name).outside
        return any(recorded.get(name, "") != digest for name, digest in self._digests(table, part, scan).items())

    def _digests(self, table: Table, part: Part, scan: bool) -> dict[str, str]:
        if not (reach := self._reach(table, part)):
            return {part: ""}
        counts = [(name, self._ledger.table(name).seq) for name in reach.tables & self.tables_read(table)]
        digests: dict[str, str] = {part: _digest([*((one.full_name, one.definition) for one in reach.found), *counts])}
        if scan:
            scanned = ((one.full_name, self.fingerprint(one)) for one in reach.found if one.holds_rows)
            digests[f"{part}, scanned"] = _digest(scanned)
        return digests

    @cached_property
    def _now(self) -> datetime:
        now: datetime = self._ledger.read("SELECT now()")[0][0]
        return now

    def _is_circular(self, table: Table) -> bool:
        return self._hidden(table) != self.tables_read(table)

    def _hidden(self, table: Table) -> set[str]:
        return self._reach(table, "rows").tables | self._reach(table, "rules").tables

    def _upstream(self, name: str) -> set[str]:
        found, edge = set[str](), {name}
        while edge:
            found |= edge
            edge = {other for n in edge for other in (*self._catalog[n].reads, *self._hidden(self._catalog[n]))} - found
        return found

    def _reach(self, table: Table, part: Part) -> Reach:
        with self._guard:
            if not self._reaches:
                # One query serves the whole project.
                texts = (text for one in self._catalog for part in _PARTS for text in _texts(one, part))
                list(self._find({call for text in texts for call in mentions(text).calls}, are_functions=True))
            if (table.name, part) not in self._reaches:
                reach = self._reach_of(_texts(table, part))
                if part == "rows" and isinstance(table, ExternalTable) and (itself := self.relation(table.name)):
                    self._enter(itself, reach)
                self._reaches[table.name, part] = reach
            return self._reaches[table.name, part]

    def _reach_of(self, texts: Iterable[str]) -> Reach:
        reach = Reach()
        for found in map(mentions, texts):
            reach.pace = max(reach.pace, found.pace)
            reach.quicken(found.unpinned_pace)
            for function in self._find(found.calls, are_functions=True):
                self._enter(function, reach)
        return reach

    def _enter(self, one: objects.Object, reach: Reach) -> None:
        if one in reach.found:
            return
        reach.found.add(one)
        if one.body is not None:
            self._read(one.body, reach, one.search_path, one.is_immutable)
        elif one.is_opaque:
            reach.quicken(Pace.ALWAYS)

    def _read(self, body: str, reach: Reach, search_path: str = "", is_immutable: bool = False) -> None:
        """Any word of a body that is a relation's name counts as a read of it."""
        found = mentions(body)
        builds_sql = not is_immutable and ("", "execute") in found.names | found.calls
        reach.quicken(Pace.ALWAYS if builds_sql else found.pace)
        for function in self._find(found.calls, True, search_path):
            self._enter(function, reach)
        names = {".".join(name) for name in found.names | found.calls}
        relations = {one.full_name: one for one in self._find(found.names | found.calls, False, search_path)}
        for name in relations.keys() | (names & self._catalog.by_name.keys()):
            if not isinstance(table := self._catalog.by_name.get(name), WarehouseTable):
                if name in relations:
                    self._enter(relations[name], reach)
            elif name not in reach.tables:
                reach.tables.add(name)
                if isinstance(table, ViewTable):
                    self._read(table.query.text, reach)

    def _find(self, names: Collection[Name], are_functions: bool, search_path: str = "") -> Iterator[objects.Object]:
        with self._guard:
            if unknown := {own for _, own in names if (own, are_functions) not in self._objects}:
                found = objects.named(self._ledger.read, unknown, are_functions)
                self._objects |= {(own, are_functions): [one for one in found if one.name == own] for own in unknown}
        for schema, own in names:
            for one in self._objects[own, are_functions]:
                if one.schema == schema or (not schema and (one.is_on_search_path or one.schema in search_path)):
                    yield one


def _texts(table: Table, part: Part) -> list[str]:
    """The SQL that decides a table's rows, with the reconciliations that must agree with it, or that of its rules."""
    if not isinstance(table, WarehouseTable) or not table.is_stored:
        return []
    if part == "rules":
        return list(table.header.checks.values())
    if not isinstance(table, SelectTable):
        return []
    return [table.query.text, *(text for where, text in table.check_queries.items() if not where.startswith("checks."))]


def _digest(pairs: Iterable[tuple[str, object]]) -> str:
    listed = sorted(map(str, pairs))
    return hashlib.sha256("\n".join(listed).encode()).hexdigest()[:16] if listed else ""
