"""The load of a view or an external table. It writes no row, and tells the dependants that any may have changed."""

from contextlib import suppress
from dataclasses import dataclass, replace

from asset_checks.check import Finding
from asset_checks.run import run_checks, scan
from dwh_assets.analysis.plan import NotUnderstoodError
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.unstored import UnstoredTable, ViewTable
from dwh_assets.loading.outputs.warehouse.subject import subject_of
from dwh_assets.loading.outputs.warehouse.writer import Candidate
from dwh_assets.loading.outside import Outside
from dwh_assets.loading.pipeline import Checked, Entry
from dwh_assets.loading.selector import Selector
from dwh_assets.loading.state.change_log import Change
from dwh_assets.loading.state.ledger import Day
from dwh_assets.loading.verdict import Verdict
from dwh_assets.schema import views
from resources.errors import DwhError
from resources.postgres import objects
from resources.postgres.session import Session
from resources.sql import NO_DAY, listed, quote


@dataclass
class UnstoredLoad:
    table: UnstoredTable
    catalog: Catalog
    outside: Outside
    session: Session
    _rows: int = 0

    def stage_and_check(self) -> Checked:
        return Checked(skipped=[check.name for check in checks_of(self.table, self.catalog)])

    def write(self, verdict: Verdict) -> list[Finding]:
        table = self.table
        if isinstance(table, ViewTable):
            views.create(self.session, table.name, select_of(table, self.catalog))
            return []
        if not (found := self.outside.relation(table.name)):
            raise DwhError(
                f"the warehouse has no such table. {table.file} leaves it to another tool, so run that first."
            )
        if found.holds_rows:
            if isinstance(fingerprint := self.outside.fingerprint(found), str):
                raise DwhError(fingerprint)
            self._rows = fingerprint[0]
        types = {name: column.type for name, column in table.header.columns.items()}
        for name, actual in objects.other_types(self.session, table.relation, types):
            raise DwhError(f"its column {name} is {actual or 'missing'}, and {table.file} says {types[name]}.")
        return []

    def take_back(self) -> bool:
        return False

    def finish(self, verdict: Verdict) -> Entry:
        return Entry(Change(days={NO_DAY: 0}, bulk=True), {NO_DAY: Day(rows=self._rows)}, judged=(), rebuilt=())

    def audit(self) -> Checked:
        table = self.table
        subject = subject_of(Selector(self.catalog, table), Candidate(table.relation, table.relation))
        subject, doubtful = scan(
            self.session, checks_of(table, self.catalog), replace(subject, days=frozenset({NO_DAY}))
        )
        return Checked(
            run_checks(self.session, doubtful, subject), {NO_DAY: sum(one.rows for one in subject.census.values())}
        )


def select_of(view: ViewTable, catalog: Catalog) -> str:
    """A view's SELECT gives the columns that a table with the same file would have, in the same types."""
    lineage, select = catalog.lineage, Selector(catalog, view).resolve(view.query.text)
    returned = lineage.column_names(view.query)
    types: dict[str, str | None] = {} if view.query.tree.is_star else dict.fromkeys(returned)
    with suppress(NotUnderstoodError):
        types = {name: one.source_type for name, one in lineage.plan(view.query).outputs.items()}
    types |= {name: column.type for name, column in view.header.columns.items() if column.type}
    outputs = ", ".join(quote(name) + f"::{type_name}" * bool(type_name) for name, type_name in types.items())
    return f"SELECT {outputs} FROM ({select}) AS v ({listed(returned)})" if types else select
