"""Which tables and days are behind their inputs, as the ledger and change detection tell."""

from dataclasses import dataclass
from datetime import date

from asset_checks.check import Finding
from asset_checks.rules import QueryRule
from asset_checks.source_totals import MatchesSource
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.table import SourceTable, Table
from dwh_assets.loading.change_detection import ChangeDetector
from dwh_assets.loading.outside import Outside
from dwh_assets.loading.state.change_log import unseen
from dwh_assets.loading.state.ledger import Ledger
from resources.errors import DwhError
from resources.sql import NO_DAY


@dataclass(frozen=True)
class Backlog:
    catalog: Catalog
    ledger: Ledger
    detector: ChangeDetector
    outside: Outside

    def is_due(self, table: Table) -> bool:
        """Whether the ledger alone shows work for the table."""
        return self.ledger.table(table.name).due or self._has_unseen_changes(table)

    def _has_unseen_changes(self, table: Table) -> bool:
        """Whether its file has changed, or a table that it reads."""
        record = self.ledger.table(table.name)
        if record.version != table.version:
            return True
        if self.ledger.unpublished_days(table.name):
            # What kept a day back may lie anywhere upstream.
            watched = self.catalog.upstream(table.reads)
        elif self.ledger.unfinished_days(table.name):
            return True
        else:
            watched = set(table.reads)
        return any(self.ledger.table(other).seq != record.seen.get(other, 0) for other in watched)

    def is_behind(self, name: str) -> bool:
        """Whether the table is computed from others, and has yet to follow their changes."""
        # A table that is due only for its repair is not behind, or a second audit would excuse what the first found.
        is_unfinished = self.ledger.table(name).due and not self.ledger.days_with_failures(name)
        return bool(self.catalog[name].inputs) and (is_unfinished or self._has_unseen_changes(self.catalog[name]))

    def outdated_days(self, name: str) -> set[date]:
        """The days that are held or waiting and, of an extract, those that have changed in the source."""
        table, days = self.catalog[name], set(self.ledger.unpublished_days(name))
        try:
            return days | self.detector.changed_days(table) if isinstance(table, SourceTable) else days
        except DwhError:
            # Any day may have changed in a source that cannot be read.
            return {*days, NO_DAY}

    def holder(self, name: str, day: date) -> str:
        """The table whose fault keeps that day of `name` back, or else the furthest one that waits with it."""
        if self.ledger.unpublished_days(name)[day].state == "held":
            return name
        peers = (peer for peer in self.catalog.peers(self.catalog[name]) if day in self.ledger.unpublished_days(peer))
        return next((self.holder(peer, day) for peer in peers), name)

    def awaited(self, table: Table, finding: Finding) -> str:
        """Names an upstream table that is held or not yet loaded, and so may be why a check across tables fails."""
        upstream = self.catalog.built_from([*table.inputs, *finding.check.reads]) if finding.check.reads else ()
        # A table that holds back this very day is a likelier cause than one that is behind on any.
        peers = (name for name in upstream if self.catalog.calendar(name) == self.catalog.calendar(table.name))
        if same_day := sorted(name for name in peers if finding.day in self.ledger.unpublished_days(name)):
            return self.holder(same_day[0], finding.day)
        for other in (other for other in self.catalog if other.name in upstream):
            is_compared = isinstance(other, SourceTable) and self.detector.has_compared(other)
            days = self.outdated_days(other.name) if is_compared else set(self.ledger.unpublished_days(other.name))
            if self.catalog.calendar(other.name) == self.catalog.calendar(table.name):
                days &= {finding.day, NO_DAY}
            if days or self.is_behind(other.name) or self.ledger.table(other.name).version is None:
                return other.name
        return ""

    def awaited_in_audit(self, table: Table, finding: Finding) -> str:
        """A difference from other tables, or from the source, may be no fault, only work that is still due."""
        check = finding.check
        if isinstance(check, MatchesSource) or (not check.reads and check.category != "between layers"):
            return finding.awaits
        if self.is_behind(table.name) or self.outside.is_ahead(table) or finding.day in self.outdated_days(table.name):
            return "the next sync"
        if finding.day in self.ledger.unfinished_days(table.name):
            return "the day that some of its rows have moved to"
        return self.awaited(table, finding)

    def days_for_rules(self, table: Table) -> set[date]:
        """The days on which a rule across tables must run again, because they have changed or the clock has moved."""
        name, days = table.name, set(self.ledger.days(table.name) if self.outside.moved(table).rules else ())
        rules = (check for check in checks_of(table, self.catalog) if isinstance(check, QueryRule))
        for other in {other for rule in rules for other in rule.reads}:
            if change := unseen(self.ledger, other, name):
                same_days = self.catalog.calendar(other) == self.catalog.calendar(name) and not change.bulk
                days |= change.days.keys() if same_days else self.ledger.days(name).keys()
        return days
