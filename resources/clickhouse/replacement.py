"""Puts a new store in the place of an old one. Readers of its distributed table and view see one or the other."""

import re

from resources.clickhouse.cluster import run_ddl
from resources.clickhouse.session import ClickHouseSession
from resources.clickhouse.sql import listed, literal
from resources.clickhouse.store import ON_CLUSTER, Store, create, create_distributed, create_local

# What follows a store's name in those of the stores that were built beside it.
_ASIDE = "_next_[0-9a-f]{12}(_stage)?_(dist|rep)"


def replace_store(session: ClickHouseSession, old: Store, new: Store, view: str, day: str | None) -> None:
    """Points the readers at the new store, makes the old name a copy of it, and points them back.

    It may be repeated. The old name's stage is made last, so until all is done the table differs from its file.
    """

    def point_at(store: Store) -> None:
        distributed = create_distributed(store).replace(
            f"TABLE IF NOT EXISTS {store.dist}", f"OR REPLACE TABLE {old.dist}"
        )
        run_ddl(session, distributed)

    def view_of(store: Store) -> None:
        run_ddl(
            session, f"CREATE OR REPLACE VIEW {view} {ON_CLUSTER} AS SELECT {listed(store.columns)} FROM {store.dist}"
        )

    _drop(session, old.stage().dist, old.stage().rep)
    view_of(new)
    point_at(new)
    _drop(session, old.rep)
    run_ddl(session, create_local(old))
    session.replace_days(old.rep, session.census(new.dist, day, None), new.rep)
    session.await_replicas(old.rep)
    point_at(old)
    view_of(old)
    _drop_like(session, old.name, _ASIDE)
    run_ddl(session, create(old.stage()))


def drop_store(session: ClickHouseSession, name: str) -> None:
    _drop_like(session, name, f"(_v|(_stage)?_(dist|rep)|{_ASIDE})")


def _drop_like(session: ClickHouseSession, name: str, suffix: str) -> None:
    pattern = literal(f"^{re.escape(name)}{suffix}$")
    found = session.rows(f"SELECT database || '.' || name AS own FROM system.tables WHERE match(own, {pattern})")
    _drop(session, *(own for (own,) in found))


def _drop(session: ClickHouseSession, *names: str) -> None:
    for name in names:
        run_ddl(session, f"DROP TABLE IF EXISTS {name} {ON_CLUSTER} SYNC")
