"""The load of a table that is missing or has changed shape: it is built beside the old one, and takes its place."""

import zlib
from dataclasses import dataclass, replace

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.catalog.unstored import ViewTable
from dwh_assets.loading.outputs.warehouse.load import WarehouseLoad
from dwh_assets.loading.outputs.warehouse.unstored import select_of
from dwh_assets.loading.pipeline import Checked, Entry
from dwh_assets.loading.verdict import Verdict
from dwh_assets.schema.draft import create_table
from resources.errors import DwhError
from resources.postgres.replacement import replace_table
from resources.postgres.session import Server
from resources.sql import quote, relation
from resources.warehouse import lock_until_commit


def _schema_aside(name: str) -> str:
    return f"dwh_next_{zlib.crc32(name.encode())}"


def with_place_for(catalog: Catalog, table: WarehouseTable, exists: bool) -> Catalog:
    """Returns a catalog in which the table is where its new shape is built. A missing one is built in its place."""
    aside = f"{_schema_aside(table.name)}.{quote(table.name.partition('.')[2])}"
    return catalog.moved({table.name: aside if exists else table.relation})


@dataclass
class Rebuild(WarehouseLoad):
    """All of it is one transaction, so a kill or a failure leaves no trace of the new table."""

    warehouse: Server

    @property
    def _has_old_table(self) -> bool:
        return self.table.relation != relation(self.table.name)

    def stage_and_check(self) -> Checked:
        session = self.writer.session
        if self._has_old_table:
            session.execute(f"CREATE SCHEMA {_schema_aside(self.table.name)}")
        session.execute(create_table(self.table, session.dialect))
        staged = super().stage_and_check()
        return staged if self._has_old_table else replace(staged, must_pass=())

    def finish(self, verdict: Verdict) -> Entry:
        entry, session = super().finish(verdict), self.writer.session
        if self._has_old_table:
            published = self.catalog.moved({self.table.name: relation(self.table.name)})
            # Even with an unchanged file, a view's `*` may stand for other columns now.
            views = (
                view
                for view in published.of_kind(ViewTable)
                if self.table.name in view.inputs or not self.ledger.is_current(view)
            )
            edited = {view.name: select_of(view, published) for view in views}
            # Two tables may be under one view.
            lock_until_commit(session, "swap")
            try:
                replace_table(self.warehouse, session, self.table.name, self.table.relation, edited)
            except DwhError as error:
                raise DwhError(f"the old table stays, because {error}") from None
            session.execute(f"DROP SCHEMA {_schema_aside(self.table.name)}")
        return entry
