"""What a ClickHouse migration would destroy. Nothing can be rolled back there, so it is told from the statements."""

import re
from collections.abc import Collection, Iterator, Sequence

from resources.clickhouse import ClickHouseSession
from resources.clickhouse_sql import literal, quote

# All of these match a statement as the engine formats it.
_NAME = r"(?:`[^`]*`|[^ ,`])+"
_EMPTIES = re.compile(
    r"(?:(?:DROP|TRUNCATE) (?:TABLE|DATABASE)|(?:CREATE OR )?REPLACE TABLE|(?:TRUNCATE (?:ALL )?TABLES|DELETE) FROM)"
    rf"(?: IF EXISTS)? (?P<names>{_NAME}(?:, {_NAME})*)"
)
_REWRITES = re.compile(
    rf"(?:ALTER|OPTIMIZE) TABLE (?P<names>{_NAME}) .*\b(?:(?:DROP|CLEAR|MODIFY) COLUMN|(?:DROP|REPLACE) PART(?:ITION)?"
    r"|DELETE (?:WHERE|IN)|MODIFY TTL|DEDUPLICATE)\b"
)
_ALLOWS_NULL = re.compile(
    rf"ALTER TABLE {_NAME}(?: ON CLUSTER {_NAME})? \(?MODIFY COLUMN `(?P<column>[^`]*)` Nullable\((?P<type>.*)\)"
)
_MOVES = re.compile(r"(?:RENAME|EXCHANGE) (?:TABLES?|DATABASE) (?P<names>.*)")
_STORED = """
SELECT database, name FROM system.tables
WHERE lower(database) NOT IN ('system', 'information_schema') AND engine NOT IN ('Distributed', 'View')
"""

Stored = tuple[str, str]


def destructive(session: ClickHouseSession, statements: Sequence[str], scratch: Collection[str]) -> Iterator[str]:
    """Each statement that would take rows or values from a table that has rows. `scratch` tables may lose theirs."""
    stored = [(database, name) for database, name in session.rows(_STORED) if f"{database}.{name}" not in scratch]
    texts = [
        session.value(f"SELECT formatQuerySingleLine({literal(statement)})")
        for statement in statements
        if not statement.upper().startswith("INSERT")
    ]
    # Once a table has been renamed, any name may be its name.
    moved = [table for text in texts if (found := _MOVES.match(text)) for table in _named(found["names"], stored)]
    for text in texts:
        if found := _EMPTIES.match(text) or _REWRITES.match(text):
            at_stake = [*_named(found["names"], stored), *moved]
            if any(_has_rows(session, table) and not _only_allows_null(session, text, table) for table in at_stake):
                yield text


def _named(names: str, stored: Sequence[Stored]) -> list[Stored]:
    """By its full name, its own or its database's."""
    given = {name.replace("`", "") for name in re.findall(_NAME, names)}
    return [table for table in stored if given & {*table, ".".join(table)}]


def _has_rows(session: ClickHouseSession, table: Stored) -> bool:
    """On any shard."""
    database, name = table
    spread = name.removesuffix("_rep") + "_dist"
    read = spread if name.endswith("_rep") and session.exists(f"{database}.{spread}") else name
    return bool(session.rows(f"SELECT 1 FROM {quote(database)}.{quote(read)} LIMIT 1"))


def _only_allows_null(session: ClickHouseSession, text: str, table: Stored) -> bool:
    if not (found := _ALLOWS_NULL.fullmatch(text)):
        return False
    database, name, column = map(literal, (*table, found["column"]))
    old = session.value(
        f"SELECT type FROM system.columns WHERE (database, table, name) = ({database}, {name}, {column})"
    )
    return bool(old) and found["type"].rstrip(")") == old.rstrip(")")
