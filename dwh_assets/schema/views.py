"""The views that table files declare. A load makes them, and a migration only takes them out of its way."""

import hashlib
from collections.abc import Collection, Iterator

from dwh_assets.schema.draft import Step
from resources.errors import DwhError
from resources.postgres.session import Session, StatementError
from resources.sql import Statements, quote, relation
from resources.warehouse import lock_until_commit

SQL = Statements(__file__)
# A view's comment starts with this, and ends with a digest of its SELECT.
MARK = "Made by dwh from a table file"


def create(session: Session, name: str, select: str) -> None:
    """Leaves a view alone that is as it should be, so that no reader waits. One that is replaced keeps its grants."""
    view, comment = relation(name), f"{MARK}: {hashlib.sha256(select.encode()).hexdigest()[:12]}"
    schema, _, own = name.partition(".")
    has_schema, kind, had = session.rows(SQL.found(), {"schema": schema, "name": own})[0]
    if had == comment:
        return
    if kind and not (had or "").startswith(MARK):
        raise DwhError(
            "the warehouse already has a table or a view of that name. Drop it with dwh drop, or by a migration."
        )
    if not has_schema:
        lock_until_commit(session, f"schema {schema}")
        session.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(schema)}; COMMENT ON SCHEMA {quote(schema)} IS '{MARK}'")
    try:
        with session.savepoint():
            session.execute(f"CREATE OR REPLACE VIEW {view} AS {select}")
    except StatementError as error:
        # Only a new view can have lost a column, or changed the name or the type of one.
        if error.code != "42P16":
            raise
        grants = [statement for (statement,) in session.rows(SQL.grants(), [view])]
        session.execute(";".join([f"DROP VIEW {view}", f"CREATE VIEW {view} AS {select}\n", *grants]))
    session.execute(f"COMMENT ON VIEW {view} IS %s", [comment])


def is_made(session: Session, name: str) -> bool:
    """Whether a load has made a view of that name."""
    return bool(
        session.value("SELECT strpos(obj_description(to_regclass(%s), 'pg_class'), %s) = 1", [relation(name), MARK])
    )


def drop(session: Session, name: str) -> None:
    if is_made(session, name):
        session.execute(f"DROP VIEW {relation(name)}")


def in_the_way(session: Session, declared: Collection[str], reshaped: Collection[str]) -> Iterator[Step]:
    """Drops the views that have lost their file, and those on tables that lose a column or a type."""
    for name, tables in session.rows(SQL.made(), [f"{MARK}%"]):
        if name not in declared or not set(tables).isdisjoint(reshaped):
            note = "The next sync makes it again, with only the grants that the table files declare."
            yield Step(f"DROP VIEW IF EXISTS {relation(name)};", note=note * (name in declared))
