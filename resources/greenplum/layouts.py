"""Statements that change how Greenplum keeps a table. On PostgreSQL there is nothing to change, and they are empty."""

from resources.greenplum.dialect import Greenplum
from resources.postgres.dialect import OWN_INDEX, Dialect, Distribution, Storage
from resources.sql import literal, quote, relation

_GREENPLUM_7 = 120000
_ACCESS_METHODS = {
    "heap": "heap",
    "append_row": "ao_row WITH (compresstype=zstd)",
    "append_column": "ao_column WITH (compresstype=zstd)",
}
_DROP_INDEXES = """
DECLARE name text;
BEGIN
    FOR name IN
        SELECT i.indexrelid::regclass FROM pg_index AS i JOIN pg_class AS c ON c.oid = i.indexrelid
        WHERE i.indrelid = {}::regclass AND c.relname ~ {}
    LOOP
        EXECUTE 'DROP INDEX ' || name;
    END LOOP;
END
"""


def unindex(dialect: Dialect, table: str) -> str:
    """Greenplum 6 refuses to retype an indexed column. The table's next load makes the loader's indexes again."""
    if not isinstance(dialect, Greenplum) or dialect.version >= _GREENPLUM_7:
        return ""
    return f"DO {literal(_DROP_INDEXES.format(literal(relation(table)), literal(OWN_INDEX)))}"


def distribute(dialect: Dialect, table: str, by: Distribution = ()) -> str:
    if not isinstance(dialect, Greenplum):
        return ""
    return f"ALTER TABLE {relation(table)} SET {dialect.distribution(by)}"


def store(dialect: Dialect, table: str, kind: Storage, by: Distribution = ()) -> str:
    """Greenplum 6 cannot change a table's storage, so there a copy takes its place."""
    if not isinstance(dialect, Greenplum):
        return ""
    own = relation(table)
    if dialect.version >= _GREENPLUM_7:
        return f"ALTER TABLE {own} SET ACCESS METHOD {_ACCESS_METHODS[kind]}; {distribute(dialect, table, by)}"
    layer, _, name = table.partition(".")
    copy = relation(f"{layer}.dwh_copy")
    return (
        f"CREATE TABLE {copy} (LIKE {own} INCLUDING DEFAULTS) {dialect.storage(kind, by)}; "
        f"INSERT INTO {copy} SELECT * FROM {own}; DROP TABLE {own}; ALTER TABLE {copy} RENAME TO {quote(name)}"
    )
