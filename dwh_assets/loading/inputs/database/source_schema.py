"""A source's columns against what the table file says of them."""

from collections.abc import Iterator

from dwh_assets.analysis.query import name_of, sql_name_of
from dwh_assets.catalog.table import SourceTable
from resources.errors import DwhError
from resources.postgres.session import Session, StatementError

# Enums and the character types all count as text, and arrays of them as text[].
_TYPE_NAMES = """
SELECT t.oid, CASE
    WHEN t.typcategory IN ('S', 'E') THEN 'text'
    WHEN t.typcategory = 'A' AND e.typcategory IN ('S', 'E') THEN 'text[]'
    ELSE format_type(t.oid, NULL) END
FROM pg_type AS t LEFT JOIN pg_type AS e ON e.oid = t.typelem WHERE t.oid = ANY(%s)
"""
_NO_LIMIT = 65535


def result_types(session: Session, select: str) -> dict[str, str]:
    with session.cursor() as cursor:
        cursor.execute(f"SELECT * FROM ({select}) AS described LIMIT 0")
        columns = cursor.description or ()
    names = dict(session.rows(_TYPE_NAMES, [[column.type_code for column in columns]]))
    return {
        c.name: names[c.type_code]
        + (
            f"({c.precision},{c.scale})"
            if names[c.type_code] == "numeric" and c.precision not in (None, _NO_LIMIT)
            else ""
        )
        for c in columns
    }


def require_declared_types(session: Session, table: SourceTable) -> None:
    columns = table.header.columns
    try:
        actual = result_types(session, table.query.as_written())
        nulls = ", ".join(f"NULL::{column.type} AS c{n}" for n, column in enumerate(columns.values()))
        declared = result_types(session, f"SELECT {nulls}").values()
    except StatementError as error:
        if not error.code.startswith(("42", "3F")):
            raise
        raise DwhError(
            f"{table.name} cannot be read from {error}. Correct the DSN, the grants or {table.file}."
        ) from None
    for name, expected in zip(columns, declared, strict=True):
        if actual[name] != expected:
            raise DwhError(
                f"{table.name}: the source's column {name} is {actual[name]}, and the table file says "
                f"{columns[name].type}. Change it in {table.file} and in the tables that read it."
            )


def unread_columns(session: Session, table: SourceTable) -> Iterator[str]:
    """Notices about the columns of a plain one-table SELECT's source that the table file does not know."""
    if len(table.query.table_nodes) == 1:
        [source] = table.query.table_nodes
        found = session.rows(
            "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped",
            [sql_name_of(source)],
        )
        for (name,) in found:
            if not table.query.may_read(name) and name not in table.header.leaves_out:
                yield (
                    f"{table.name}: {name_of(source)} has a column {name} that is not loaded. "
                    f"Add it to {table.file}, or list it under leaves_out."
                )
