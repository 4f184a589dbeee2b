"""The load of a table that the warehouse computes: the parts that its inputs' changes can affect."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import date
from functools import cached_property, partial

from asset_checks.check import Check, Finding
from asset_checks.source_totals import MatchesSource
from asset_checks.subject import Parent, SourceSystem, Subject
from dwh_assets.analysis.query import parse
from dwh_assets.catalog.checks import parent_of
from dwh_assets.catalog.table import SelectTable
from dwh_assets.loading.inputs.select.follow import Follower
from dwh_assets.loading.load import Outcome, Request
from dwh_assets.loading.outputs.warehouse.writer import STAGE, Candidate, Writer
from dwh_assets.loading.scope import EVERYTHING, Scope
from dwh_assets.loading.selector import Selector
from dwh_assets.loading.state.change_log import unseen
from dwh_assets.loading.state.ledger import bookkeeping
from dwh_assets.loading.state.results import where
from dwh_assets.loading.warehouse_load import WarehouseLoad
from resources.errors import DwhError
from resources.postgres.session import Session, StatementError
from resources.sql import NO_DAY, quote

# An undated table of more rows is not rebuilt whole for the sake of one day.
_LARGE = 250_000


class Transform(WarehouseLoad[SelectTable]):
    _is_audit = False

    def run(self, request: Request) -> Outcome:
        """Refuses the chosen days that its inputs never had, which would otherwise be published empty."""
        advice = "Load it first, with dwh sync or a backfill that selects it."
        for name in self.table.inputs:
            if self.ledger.table(name).version is None:
                raise DwhError(f"its input {name} has never been loaded. {advice}")
        unloaded = {day: name for name in self._peers() for day in request.days if day not in self.ledger.days(name)}
        if not unloaded or not self.table.day:
            return super().run(request)
        refusals = [
            f"{where(self.table, d)}: {name} has never been loaded for that day. {advice}"
            for d, name in sorted(unloaded.items())
        ]
        days = request.days - set(unloaded)
        outcome = super().run(replace(request, days=days)) if days else Outcome()
        return replace(outcome, failures=(*refusals, *outcome.failures))

    def plan(self, writer: Writer, request: Request) -> Scope:
        table = self.table
        if table.header.matches_source and not self._has_own_snapshot:
            self._forget_source_at_load()
        if self.ledger.table(table.name).version != table.version:
            return EVERYTHING
        changes = {name: change for name in table.inputs if (change := unseen(self.ledger, name, table.name))}
        days = self._days_to_rebuild(request, changes.keys())
        if any(change.bulk for change in changes.values()) or (days and not table.day):
            return EVERYTHING
        try:
            with writer.session.savepoint():
                follower = Follower(writer.session, self.catalog, self.ledger, table, changes)
                return follower.scope().with_days(days, bool(table.day))
        except StatementError as error:
            # A changed key that does not cast. Staging reports it.
            if error.is_bad_value:
                return EVERYTHING
            raise DwhError(f"`follows` could not run: {error}") from None

    def stage(self, writer: Writer, scope: Scope, in_place: bool) -> bool:
        selector = Selector(self.catalog, self.table)
        try:
            with writer.session.savepoint():
                select = selector.within(self.table.query, scope)
                writer.insert_in_place(select) if in_place else writer.scratch(STAGE, select)
                return False
        except StatementError as error:
            if not error.is_bad_value:
                raise
        lenient = replace(selector, lenient=True)
        writer.session.execute(";".join([*lenient.lenient_casts(), "SELECT 1"]))
        writer.scratch(STAGE, lenient.within(self.table.query, scope, with_bad_values=True))
        return True

    def subject(self, writer: Writer, scope: Scope, candidate: Candidate) -> Subject:
        subject = super().subject(writer, scope, candidate)
        system = None
        if self.table.header.matches_source and (self._is_audit or self._has_own_snapshot):
            system = SourceSystem(partial(self._copy_from_source, writer.session), self._source_is_ahead())
        return replace(subject, days=subject.days | self.days_of_other_changes(), system=system)

    def staged_subject(self, writer: Writer, scope: Scope, candidate: Candidate) -> Subject:
        """A value that the SELECT has just copied from the column that it refers to is no orphan."""
        parents = (parent_of(reference, self.catalog) for reference in self.table.references)
        found = frozenset(filter(self._is_copied_from, parents))
        return replace(self.subject(writer, scope, candidate), found_parents=found)

    def _is_copied_from(self, parent: Parent) -> bool:
        (own, *others), referred = parent.columns, parent.to[0]
        return (
            not others
            and self.table.query.copied_from(own) == (parent.table, referred)
            and self.table.staged[own].type == self.catalog[parent.table].stored[referred].type
        )

    def audit(self, request: Request) -> Outcome:
        self._is_audit = True
        return super().audit(request)

    def can_judge(self, check: Check) -> bool:
        return not isinstance(check, MatchesSource) or self._has_own_snapshot

    @cached_property
    def _has_own_snapshot(self) -> bool:
        """Whether all that the table is built from stands as in a snapshot of the source that is still open."""
        declared = self.table.header.matches_source
        if not declared or not (self.turn.survey.is_open(declared.source) or self._days_apart_from_source):
            return False
        return not self._source_is_ahead()

    @cached_property
    def _days_apart_from_source(self) -> set[date]:
        return self.days_with_result(MatchesSource.name, "failed") if self.table.header.matches_source else set()

    def _forget_source_at_load(self) -> None:
        """The table is about to move on from the snapshot that it was last compared with."""
        with self.turn.warehouse.session() as session, bookkeeping(session):
            session.execute(
                "UPDATE dq.comparisons SET source_at_load = NULL WHERE table_name = %s AND source_at_load IS NOT NULL",
                [self.table.name],
            )

    def _source_is_ahead(self) -> bool:
        upstream = self.catalog.built_from([self.table.name] if self._is_audit else self.table.inputs)
        return any(self.turn.is_behind(name) or self.turn.load_of(name).unsettled_days() for name in upstream)

    def _copy_from_source(
        self, session: Session, source: str, select: str, name: str, types: Mapping[str, str]
    ) -> None:
        session.scratch(name, f"SELECT {', '.join(f'NULL::{t} AS {quote(c)}' for c, t in types.items())} WHERE false")
        self.turn.survey.snapshot(source).copy(select, session, name, list(types))
        session.analyze(name)

    def empty_days(self, request: Request, subject: Subject) -> set[date]:
        """The days that all its inputs with the same days have."""
        peers = [set(self.ledger.days(name)) for name in self._peers()]
        return set.intersection(*peers) if peers else set()

    def blocked(self, days: Collection[date]) -> dict[date, str]:
        open_days = {day: name for name in self._peers() for day in self.ledger.open_days(name)}
        if not self._has_own_snapshot:
            open_days |= dict.fromkeys(self._days_apart_from_source, "a load that can be compared with the source")
        for name in self.table.inputs:
            # Held reference data has a last good state to go on with, unless it never had one.
            if not self.catalog[name].day and self.ledger.open_days(name) and not self.ledger.rows(name):
                open_days = dict.fromkeys(days, name)
        return {day: f"{where(self.table, day)} waits for {name}." for day, name in open_days.items() if day in days}

    def excuse(self, subject: Subject, finding: Finding) -> str | None:
        return self.turn.awaited(self.table, finding) if finding.check.reads else None

    def by_hand(self, subject: Subject) -> Subject:
        selector = Selector(self.catalog, self.table)
        built = f"({selector.within(self.table.query, EVERYTHING)})"
        rows = subject.rows if subject.expected else built
        if not subject.expected:
            selector = replace(
                selector, stand_ins={self.table.name: f"(SELECT *, false AS deleted_ind FROM {built} AS b)"}
            )
        return replace(
            subject,
            rows=rows,
            expected=built,
            has_bad_values=False,
            resolve=selector.resolve,
            counterparts=lambda text: (rows, f"({selector.within(parse(text), EVERYTHING)})"),
        )

    def _peers(self) -> list[str]:
        """The inputs that mean the same by a day as this table does."""
        calendar = self.catalog.calendar(self.table.name)
        return [name for name in self.table.inputs if self.catalog.calendar(name) == calendar]

    def _days_to_rebuild(self, request: Request, changed: Collection[str]) -> set[date]:
        table = self.table
        days = self.ledger.unfinished_days(table.name)
        days |= {day for name in self._peers() for day in self.ledger.open_days(name)}
        in_passing = len(request.days) == 1 and request.tables & set(table.inputs)
        if table.day or not (in_passing and self.ledger.rows(table.name) > _LARGE):
            days |= self.chosen(request)
        # A rejected row is in no table, so nothing else would notice that it has changed or gone.
        rejected = self.ledger.read("SELECT DISTINCT day FROM dq.rejects WHERE table_name = %s", table.name)
        for name in changed:
            touched = unseen(self.ledger, name, table.name).days if rejected and name in self._peers() else None
            days |= {day for (day,) in rejected if touched is None or day in touched or day == NO_DAY}
        return days
