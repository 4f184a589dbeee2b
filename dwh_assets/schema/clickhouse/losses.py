"""What a ClickHouse migration may destroy. Nothing can be rolled back there, so it is told from the statements.

A statement counts as destructive if it is aimed at a table with rows and is not known to keep every value. The
patterns match a statement as the engine formats it.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from dwh_assets.schema.shapes import keeps_every_value
from resources.clickhouse.session import ClickHouseSession
from resources.clickhouse.sql import alter_commands, literal, quote

_NAME = r"(?:`[^`]*`|[^ ,`])+"
_KEEPS = re.compile(r"CREATE (?!OR REPLACE)|(RENAME|EXCHANGE|SELECT|WITH|SYSTEM|GRANT|REVOKE|SET|ATTACH|UNDROP) ")
_KEEPS_IN_ALTER = re.compile(
    r"(ADD|RENAME|COMMENT|RESET|ATTACH|FETCH|FREEZE)\b|MODIFY (COMMENT|SETTING|ORDER BY|QUERY) "
    r"|(DROP|CLEAR|MATERIALIZE) (INDEX|PROJECTION|CONSTRAINT) |REMOVE TTL"
)
_MOVES = re.compile(r"(RENAME|EXCHANGE) ")
_ALTER = re.compile(rf"ALTER TABLE (?P<table>{_NAME})(?: ON CLUSTER {_NAME})? (?P<commands>.*)")
_RETYPES = re.compile(r"MODIFY COLUMN (?:IF EXISTS )?`(?P<column>[^`]*)` (?P<type>.*)")
_STORED = """
SELECT database, name FROM system.tables
WHERE lower(database) NOT IN ('system', 'information_schema') AND engine NOT IN ('Distributed', 'View')
"""

Stored = tuple[str, str]


def destructive(session: ClickHouseSession, statements: Sequence[str], scratch: Collection[str]) -> Iterator[str]:
    """Yields the statements that may destroy rows. Those of the `scratch` tables do not count."""
    stored = [(database, name) for database, name in session.rows(_STORED) if f"{database}.{name}" not in scratch]
    texts = [
        text
        for statement in statements
        if not statement.upper().startswith("INSERT")
        for text in session.value(f"SELECT formatQuerySingleLine({literal(statement)})").split(" PARALLEL WITH ")
    ]
    # Once a table has been renamed, any name may be its name.
    moved = [table for text in texts if _MOVES.match(text) for table in _named(text, stored)]
    for text in texts:
        alter = _ALTER.fullmatch(text)
        aimed_at = alter["table"] if alter else re.split(r" (?:AS|WHERE|SET|ENGINE|ON CLUSTER) | \(", text)[0]
        if not _KEEPS.match(text) and any(
            _has_rows(session, table) and not (alter and _alter_keeps_all(session, alter["commands"], table))
            for table in [*_named(aimed_at, stored), *moved]
        ):
            yield text


def _named(text: str, stored: Sequence[Stored]) -> list[Stored]:
    """Returns the tables that the text names, with or without their database, or whose database it names."""
    given = {name.replace("`", "") for name in re.findall(_NAME, text)}
    return [table for table in stored if given & {*table, ".".join(table)}]


def _has_rows(session: ClickHouseSession, table: Stored) -> bool:
    """Tells whether the table has a row on any shard."""
    database, name = table
    spread = name.removesuffix("_rep") + "_dist"
    read = spread if name.endswith("_rep") and session.exists(f"{database}.{spread}") else name
    return bool(session.rows(f"SELECT 1 FROM {quote(database)}.{quote(read)} LIMIT 1"))


def _alter_keeps_all(session: ClickHouseSession, commands: str, table: Stored) -> bool:
    database, name = map(literal, table)
    types = dict(session.rows(f"SELECT name, type FROM system.columns WHERE database = {database} AND table = {name}"))
    return all(
        keeps_every_value(types.get(found["column"], ""), found["type"])
        if (found := _RETYPES.fullmatch(command))
        else _KEEPS_IN_ALTER.match(command)
        for command in alter_commands(commands)
    )
