"""Puts a new table in the place of an old one, with the old one's grants, comments, indexes and views."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from resources.errors import DwhError
from resources.postgres.dialect import OWN_INDEX
from resources.postgres.session import Server, Session, StatementError, without_values
from resources.postgres.sql_file import execute_file
from resources.sql import Statements, quote, relation

SQL = Statements(__file__)
# While the swap waits for a long reader, all other readers wait behind it. So it waits in short spells.
_SPELL_SECONDS, _SPELLS = 0.5, 30
_LOCK_TIMEOUT = "55P03"
_RETIRED = "dwh_retired_"


@dataclass(frozen=True)
class _Relation:
    oid: int
    own_name: str
    kind: str
    name: str
    # What follows the name in a view's CREATE.
    body: str | None
    belongings: Sequence[tuple[str | None, str]]


def fixtures(session: Session, name: str) -> list[str]:
    """Describes what is attached to a table or view and would not survive its replacement, such as a trigger."""
    return [found for (found,) in session.rows(SQL.fixtures(session.value("SELECT %s::regclass::oid", [name])))]


def replace_table(server: Server, session: Session, name: str, new: str, edited_views: Mapping[str, str]) -> None:
    """`new` has the table's name in another schema. Raises if a view cannot be made again.

    An edited view gets its new SELECT, or is left for its own load to make if that SELECT cannot run yet.
    """
    table, *views = relations = _with_views(session, relation(name))
    for view in views:
        for lost in fixtures(session, view.name):
            raise DwhError(f"the {view.kind} {view.name} cannot be made again with its {lost}. Drop that first.")
    retired = f"{_RETIRED}{table.oid}"
    session.execute(f"CREATE SCHEMA {retired}")
    _retire(server, session, "; ".join(SQL.retire(one, retired) for one in reversed(relations)))
    session.execute(f"ALTER TABLE {new} SET SCHEMA {quote(name.partition('.')[0])}")
    for one in relations:
        try:
            with session.savepoint():
                select = edited_views.get(one.name.replace('"', ""))
                _restore(session, replace(one, body=f" AS {select}\n") if select else one)
        except StatementError as error:
            if not select:
                what = f"an index or a grant of {name}" if one is table else f"the {one.kind} {one.name}"
                cause = without_values(error.cause, error.code)
                raise DwhError(f"{what} cannot be made again: {cause}. Change or drop it first.") from None


def views_that_use(session: Session, name: str, columns: Collection[str]) -> list[str]:
    return [view for (view,) in session.rows(SQL.views_that_use(), [relation(name), list(columns)])] if columns else []


def drop_retired(session: Session) -> None:
    """Drops the tables and views that have been replaced, unless they are still being read, and commits.

    They outlive the swap because on Greenplum a reader that has waited for it goes on with the old ones.
    """
    for (schema,) in session.rows("SELECT nspname FROM pg_namespace WHERE nspname ~ %s", [f"^{_RETIRED}\\d+$"]):
        with suppress(StatementError), session.savepoint(), session.configured({"lock_timeout": "2s"}):
            session.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")
        session.commit()


def _with_views(session: Session, name: str) -> list[_Relation]:
    """Returns the table and then all views above it, each after those that it reads."""
    order, edge = list[int](), [session.value("SELECT %s::regclass::oid", [name])]
    while edge:
        order = [oid for oid in order if oid not in edge] + edge
        edge = sorted({view for oid in edge for (view,) in session.rows(SQL.views_on(oid))})
    return [
        _Relation(oid, own_name, kind, spelled, body, session.rows(SQL.belongings(oid, kind, spelled, OWN_INDEX)))
        for oid in order
        for own_name, kind, spelled, body in session.rows(SQL.relation(oid))
    ]


def _retire(server: Server, session: Session, statements: str) -> None:
    for _ in range(_SPELLS):
        try:
            with session.savepoint(), session.configured({"lock_timeout": f"{_SPELL_SECONDS * 1000:.0f}ms"}):
                session.execute(statements)
                return
        except StatementError as error:
            if error.code != _LOCK_TIMEOUT:
                break
        time.sleep(_SPELL_SECONDS)
    # This last try names what is in the way.
    execute_file(server, session, statements)


def _restore(session: Session, one: _Relation) -> None:
    if one.body:
        session.execute(f"CREATE {one.kind} {one.name}{one.body}")
    columns = session.rows("SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass", [one.name])
    kept = (statement for column, statement in one.belongings if column is None or (column,) in columns)
    for statement in (*(revoke for (revoke,) in session.rows(SQL.revocations(one.name))), *kept):
        session.execute(statement)
