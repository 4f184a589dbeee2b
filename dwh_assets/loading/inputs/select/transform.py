"""The rows of a table that the warehouse computes: its SELECT, over the part that its inputs' changes can affect."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from functools import partial

from asset_checks.against_source import is_large
from asset_checks.check import Check, Finding
from asset_checks.reconciliation import MatchesSelect
from asset_checks.rules import QueryRule
from asset_checks.source_totals import MatchesSource
from asset_checks.subject import Parent, Staging, Subject
from dwh_assets.analysis.letters import is_wrapper
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.checks import parent_of
from dwh_assets.catalog.table import SelectTable
from dwh_assets.loading import edits
from dwh_assets.loading.backlog import Backlog
from dwh_assets.loading.inputs.select.comparison import SourceComparison
from dwh_assets.loading.inputs.select.follow import ScopeFinder
from dwh_assets.loading.inputs.select.reads import refuse_ordered_enums, unreadable_values
from dwh_assets.loading.outputs.warehouse.frozen import is_edited
from dwh_assets.loading.outputs.warehouse.input import LoadPlan, Measured
from dwh_assets.loading.outputs.warehouse.subject import ByHand
from dwh_assets.loading.outputs.warehouse.writer import STAGE, Candidate, Writer
from dwh_assets.loading.pipeline import Entry
from dwh_assets.loading.request import Request
from dwh_assets.loading.scope import EVERYTHING, Scope
from dwh_assets.loading.selector import Selector, with_cure
from dwh_assets.loading.state import rejects, results
from dwh_assets.loading.state.change_log import Change, unseen
from dwh_assets.loading.state.ledger import Ledger
from resources.errors import DwhError
from resources.postgres.session import StatementError
from resources.sql import NO_DAY

# An undated table of more rows is not rebuilt whole for the sake of one day.
_LARGE = 250_000
# Past this share of the rows of its days, a rule is sooner run on those days than on the part that has changed.
_RULE_SHARE = 0.02
_ONLY_ASCII = (
    "{}: the warehouse's database has LC_CTYPE C, where lower(), ILIKE and patterns know only the letters a to z. "
    "If its texts have others, give them a COLLATE, or load a database that was created with a UTF-8 LC_CTYPE."
)


@dataclass(frozen=True)
class Transform:
    table: SelectTable
    request: Request
    catalog: Catalog
    ledger: Ledger
    backlog: Backlog
    comparison: SourceComparison

    def plan(self, writer: Writer) -> LoadPlan:
        table, ledger = self.table, self.ledger
        waits_for = {
            day: self.backlog.holder(name, day)
            for name in self.catalog.peers(table)
            for day in ledger.unpublished_days(name)
        }
        # Held reference data has a last good state to go on with, unless it never had one.
        undated = (name for name in table.inputs if not self.catalog[name].day)
        all_wait_for = next((name for name in undated if ledger.unpublished_days(name) and not ledger.rows(name)), "")
        plan = LoadPlan(
            self._scope(writer, waits_for.keys()), waits_for, all_wait_for, cleared=partial(self._cleared, writer)
        )
        if not table.header.matches_source or self.comparison.is_possible:
            return plan
        passed_over = dict.fromkeys(self.comparison.pass_over(), "a load that can be compared with the source")
        return replace(plan, waits_for=waits_for | passed_over, skipped=[MatchesSource.name])

    def stage(self, writer: Writer, scope: Scope) -> Staging:
        selector = Selector(self.catalog, self.table, moment=self.backlog.outside.moment_of_audit(self.table))
        parents = (parent_of(reference, self.catalog) for reference in self.table.references)
        staging = Staging(found_parents=frozenset(filter(self._is_copied_from, parents)))
        try:
            with writer.session.savepoint():
                writer.stage(selector.within(self.table.query, scope))
                return staging
        except StatementError as error:
            if not error.is_bad_value:
                raise self._explained(error) from None
        lenient = replace(selector, lenient=True)
        writer.session.execute(";".join([*lenient.lenient_casts(), "SELECT 1"]))
        try:
            writer.scratch(STAGE, lenient.within(self.table.query, scope, with_bad_values=True))
        except StatementError as error:
            raise self._explained(error) from None
        return replace(
            staging, has_bad_values=True, unreadable=unreadable_values(writer.session, self.table, self.catalog)
        )

    def _explained(self, error: StatementError) -> DwhError:
        message = with_cure(str(error), error, self.table, self.catalog.lineage)
        return error if message == str(error) else DwhError(message)

    def measure(self, writer: Writer, candidate: Candidate, subject: Subject) -> Measured:
        table, is_audit = self.table, subject.is_audit
        # A day that all its inputs with the same days have is loaded here too, even if it has no rows.
        peers = [set(self.ledger.days(name)) for name in self.catalog.peers(table)]
        empty = set.intersection(*peers) - self.ledger.days(table.name).keys() if peers and not is_audit else set()
        subject = replace(subject, days=subject.days | self.backlog.days_for_rules(table) | empty)
        if table.on_delete == "keep_history" and not is_audit and not candidate.in_place:
            if edits.is_built_from_edited(table, self.catalog, self.ledger):
                subject = replace(subject, closed_by_edit=(writer.versions_to_close(), self.ledger.rows(table.name)))
        if not table.header.matches_source:
            return Measured(subject)
        if not is_audit and not self.comparison.is_possible:
            return Measured(subject, [self.comparison.refresh(subject.days, self.request.run_id)])
        days = None if is_audit else subject.days
        return Measured(subject, [self.comparison.make(writer.session, candidate.whole, days, self.request.run_id)])

    def explain(self, writer: Writer, subject: Subject, finding: Finding) -> Finding:
        table, lenient = self.table, subject.staging.has_bad_values
        selector = Selector(self.catalog, table, lenient)
        built = f"({selector.within(table.query, EVERYTHING, with_bad_values=lenient)})"
        if subject.is_audit:
            awaits = self.backlog.awaited_in_audit(table, finding)
            if isinstance(finding.check, MatchesSelect) and is_edited(writer.session, table, self.ledger, finding.day):
                awaits = ""
            return replace(
                finding, awaits=awaits, query=ByHand(self.catalog, table, built, {}).query(finding, subject.rows)
            )
        stand_ins = {table.name: f"(SELECT *, false AS deleted_ind FROM {built} AS b)"}
        query = ByHand(self.catalog, table, built, stand_ins, lenient).query(finding, built)
        return replace(finding, awaits=self.backlog.awaited(table, finding), query=query)

    def complete(self, entry: Entry, subject: Subject) -> Entry:
        if self.table.on_delete == "keep_history":
            # An edit counts as new to a kept history until a load has published all that it changes.
            is_held = is_large(*subject.closed_by_edit) and bool(set(entry.judged).difference(entry.rebuilt))
            entry = replace(
                entry,
                extra_writes=[*entry.extra_writes, edits.note_files(self.table, self.catalog, self.ledger, is_held)],
            )
        is_new = not self.ledger.is_current(self.table)
        if is_new and any(map(is_wrapper, self.table.query.tree.walk())) and not self.ledger.knows_letters():
            return replace(entry, notes=(*entry.notes, _ONLY_ASCII.format(self.table.name)))
        return entry

    def _scope(self, writer: Writer, unpublished_upstream: Collection[date]) -> Scope:
        table = self.table
        if not self.ledger.is_current(table):
            refuse_ordered_enums(table, self.catalog, self.backlog.detector)
            return EVERYTHING
        if self.backlog.outside.moved(table).rows:
            return EVERYTHING
        changes = {name: change for name in table.selected if (change := unseen(self.ledger, name, table.name))}
        of_inputs = changes.keys() & table.inputs
        days = self._days_to_rebuild(of_inputs).union(unpublished_upstream)
        if any(changes[name].bulk for name in of_inputs) or (days and not table.day):
            return EVERYTHING
        scope = ScopeFinder(writer.session, self.catalog, self.ledger, table).scope(changes)
        return scope.with_days(days, table.day)

    def _cleared(self, writer: Writer, check: Check, days: frozenset[date], written: Change) -> frozenset[date]:
        """A rule that passed on a day runs there again only if it fails in the part that the changes can affect."""
        table, ledger = self.table, self.ledger
        if not isinstance(check, QueryRule) or written.bulk or self.backlog.outside.moved(table).rules:
            return frozenset()
        known = ledger.days(table.name)
        passed = days.intersection(known) - results.days_with(ledger, table.name, check.name)
        changes = {name: change for name in check.reads if (change := unseen(ledger, name, table.name))}
        changed = written.rows + sum(change.rows for change in changes.values())
        if changed >= _RULE_SHARE * sum(known[day].rows for day in passed):
            return frozenset()
        follower = ScopeFinder(writer.session, self.catalog, ledger, table)
        failing = follower.days_that_break(check.query, changes, writer.written)
        return frozenset() if failing is None else passed - failing

    def _days_to_rebuild(self, changed: Collection[str]) -> set[date]:
        table, request, peers = self.table, self.request, self.catalog.peers(self.table)
        days = self.ledger.days_to_redo(table.name)
        in_passing = len(request.days) == 1 and request.tables & set(table.inputs)
        if table.day or not (in_passing and self.ledger.rows(table.name) > _LARGE):
            days |= request.days_of(table)
        # A rejected row is in no table, so nothing else would notice that it has changed or gone.
        rejected = rejects.days(self.ledger, table.name)
        for name in changed:
            touched = unseen(self.ledger, name, table.name).days if rejected and name in peers else None
            days |= {day for day in rejected if touched is None or day in touched or day == NO_DAY}
        return days

    def _is_copied_from(self, parent: Parent) -> bool:
        """A value that the SELECT has just copied from the column that it refers to is no orphan."""
        (own, *others), referred = parent.columns, parent.to[0]
        return (
            not others
            and self.table.query.copied_from(own) == (parent.table, referred)
            and self.table.staged[own].type == self.catalog[parent.table].stored[referred].type
        )
