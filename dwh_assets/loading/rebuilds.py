"""Which differences from the table files a sync mends, by building the table anew, and which need a migration."""

from collections.abc import Callable, Collection, Iterable, Sequence

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.rebuildable import is_rebuildable
from dwh_assets.catalog.table import STAMPS, Table, WarehouseTable
from dwh_assets.loading.state.migrated import was_unrebuildable
from dwh_assets.schema import views
from dwh_assets.schema.drift import Difference, columns_of
from resources.postgres.replacement import fixtures
from resources.postgres.session import Session
from resources.sql import quote, relation

# A table with one of these columns holds marked rows, history or a feed's rows, whatever its file says now.
_KEEPING = ("deleted_ind", "ended_by_delete", "src_delivered_at")


def divide(found: Sequence[Difference], is_mended: Callable[[Table], bool]) -> tuple[set[str], list[Difference]]:
    """Returns the tables that a sync is to rebuild, and the differences that are left for a migration."""
    rebuilt = {table.name for table in {difference.table for difference in found} if is_mended(table)}
    return rebuilt, [difference for difference in found if difference.table.name not in rebuilt]


def may_be_replaced(session: Session, catalog: Catalog, table: Table) -> bool:
    """Whether the table is rebuildable, and the one that is in the warehouse now has nothing that would be lost."""
    if not isinstance(table, WarehouseTable) or not is_rebuildable(table, catalog):
        return False
    is_free = not session.exists(table.relation) or views.is_made(session, table.name)
    return is_free or holds_only_derived_rows(session, table.name, table.header.columns)


def holds_only_derived_rows(session: Session, name: str, declared: Collection[str] = ()) -> bool:
    """Whether the table is the loader's, and has no history, marked rows or surrogate keys, and nothing attached."""
    own = columns_of(session, name).keys() - set(declared)
    # A sequence of surrogate keys has this name.
    keeps_rows = own & set(_KEEPING) or session.exists(f"meta.{quote(name)}") or was_unrebuildable(session, name)
    return own >= STAMPS.keys() and not keeps_rows and not fixtures(session, relation(name))


def with_other_layout(session: Session, tables: Iterable[WarehouseTable]) -> list[WarehouseTable]:
    """The tables that Greenplum stores or distributes otherwise than their files say."""
    checks = (
        (table, session.dialect.has_layout(table.relation, table.storage, table.distribution)) for table in tables
    )
    return [table for table, query in checks if query and session.value(query) is False]
