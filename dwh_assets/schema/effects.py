"""What the statements of an open transaction have done to the project's tables, whatever their text says."""

from collections.abc import Iterable, Mapping

from dwh_assets.schema.shapes import Shape
from resources.errors import DwhError
from resources.postgres.session import Session, StatementError
from resources.sql import literal, relation

_NOT_SUPPORTED = "0A000"
# A write takes one of these locks, also through a view, a trigger or a function. TRUNCATE and ALTER take the last.
_LOCKED = """
SELECT relation, bool_or(mode <> 'AccessExclusiveLock') FROM pg_locks
WHERE pid = pg_backend_pid() AND mode IN ('RowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
GROUP BY relation
"""


def execute_whole(session: Session, text: str) -> None:
    """Runs a file's statements from a block, where the server lets none of them end the transaction."""
    try:
        session.execute("DO " + literal(f"BEGIN EXECUTE {literal(text)}; END"))
    except StatementError as error:
        if error.code == _NOT_SUPPORTED and "transaction" in error.cause:
            raise DwhError("it runs in one transaction, so take out its BEGIN, COMMIT and ROLLBACK") from None
        raise


def written(session: Session, tables: Mapping[int, Shape]) -> set[int]:
    """Those of the tables whose rows may have been changed. One that was only altered has rows, or had none."""
    return {
        oid
        for oid, by_rows in session.rows(_LOCKED)
        if oid in tables and (by_rows or not has_rows(session, tables[oid].name))
    }


def has_rows(session: Session, table: str) -> bool:
    return bool(session.rows(f"SELECT 1 FROM {relation(table)} LIMIT 1"))


def row_counts(session: Session, tables: Mapping[int, Shape], oids: Iterable[int]) -> dict[int, int]:
    return {oid: session.value(f"SELECT count(*) FROM {relation(tables[oid].name)}") for oid in oids}
