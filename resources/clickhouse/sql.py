"""Quoting for ClickHouse statements, and the parts of DDL that differ between one node and a cluster."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime

from sqlglot import Dialect, TokenType
from sqlglot.errors import TokenError

from resources.embedded.clickhouse import ONE_NODE
from resources.errors import UsageError
from resources.sql import NO_DAY

_OPENING, _CLOSING = (TokenType.L_PAREN, TokenType.L_BRACKET), (TokenType.R_PAREN, TokenType.R_BRACKET)
_MACRO = re.compile(r"\{\{\s*(on_cluster|cluster|engine\(\"(\w*MergeTree)\"\))\s*\}\}")


def quote(name: str) -> str:
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


def literal(value: object) -> str:
    return "'" + str(value).replace("\\", "\\\\").replace("'", "\\'") + "'"


def stamp(moment: datetime) -> str:
    """Returns the moment as ClickHouse prints a _load_ts."""
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "milliseconds")


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def among(expression: str, values: Iterable[object]) -> str:
    literals = sorted(map(literal, values))
    return f"{expression} IN ({', '.join(literals)})" if literals else "false"


def on_days(day: str | None, days: Iterable[date] | None) -> str:
    """Returns the condition that a row is on one of the days. It is always true if either argument is None."""
    if day is None or days is None:
        return "true"
    days = set(days) - {NO_DAY}
    # The engine takes a day that is out of the type's range for the nearest one within it. Text uses no index.
    return among(day if all(1970 < one.year < 2149 for one in days) else f"toString({day})", days)


def day_or_none(day: str | None) -> str:
    """Returns SQL for a row's day, or NO_DAY in an undated table. It is text, because Date cannot hold NO_DAY."""
    return f"toString({day})" if day else literal(NO_DAY)


def statements(script: str) -> list[str]:
    try:
        tokens = Dialect.get_or_raise("clickhouse").tokenize(script)
    except TokenError:
        raise UsageError("A quote or a comment is never closed.") from None
    found, start = [], None
    for token in tokens:
        if token.token_type != TokenType.SEMICOLON:
            start = token.start if start is None else start
        elif start is not None:
            found.append(script[start : token.start])
            start = None
    return found if start is None else [*found, script[start:]]


def alter_commands(text: str) -> list[str]:
    """Splits what follows the table's name in an ALTER. Newer engines put each command in brackets."""
    found, start, depth = [], 0, 0
    for token in Dialect.get_or_raise("clickhouse").tokenize(text):
        depth += (token.token_type in _OPENING) - (token.token_type in _CLOSING)
        if token.token_type == TokenType.COMMA and not depth:
            found.append(text[start : token.start])
            start = token.end + 1
    return [re.sub(r"^\((.*)\)$", r"\1", command.strip()) for command in [*found, text[start:]]]


@dataclass(frozen=True)
class Layout:
    cluster: str | None

    @property
    def on_cluster(self) -> str:
        return f"ON CLUSTER {literal(self.cluster)}" if self.cluster else ""

    def engine(self, name: str) -> str:
        return f"Replicated{name}('/clickhouse/tables/{{uuid}}/{{shard}}', '{{replica}}')" if self.cluster else name

    def render(self, ddl: str) -> str:
        """Expands {{ on_cluster }}, {{ cluster }} and {{ engine("MergeTree") }}."""
        plain = {"on_cluster": self.on_cluster, "cluster": literal(self.cluster or ONE_NODE)}
        return _MACRO.sub(lambda macro: self.engine(macro[2]) if macro[2] else plain[macro[1]], ddl)


def arrived(moments: Iterable[datetime]) -> str:
    """A condition that holds for the rows that were loaded at those moments."""
    return among("_load_ts", map(stamp, moments))
