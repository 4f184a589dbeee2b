"""A table's message contract as one ClickHouse SELECT.

JSONExtract is fast and lenient: it reads 1.9 and true as 1, and passes every fraction through a double. So it is only
asked for text, and each text is then converted strictly. What JSON type a value had, a regular expression proves for
the plain line, which is flat and has only declared keys, or those of the usual line. Any other line is also taken apart
key by key.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dwh_assets.catalog.clickhouse.contract import Kind, MessageColumn, Rule, rule_of
from dwh_assets.catalog.clickhouse.messages import MessageTable
from resources.clickhouse.sql import literal, quote
from resources.sql import Statements

SQL = Statements(__file__)
ERROR_CLASSES = ("not_an_object", "keyset_mismatch", "field_invalid")

# A number keeps its digits by becoming a string that starts with this character, which Unicode keeps for such uses.
_MARK = "\ufdd0"
_STRING = r'"(?:[^"\\]|\\.)*"'
_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?"
_PLAIN: dict[Kind, str] = {"string": _STRING, "number": r"-?\d{1,20}", "boolean": "true|false"}
# The same kinds for a required and an optional key, without alternatives. They are exact in valid JSON only.
_USUAL: dict[Kind, tuple[str, str]] = {
    "string": ('"[^"]*"', '["n][^,]*'),
    "number": (_PLAIN["number"], r"[n\d-][ul\d]{0,19}"),
    "boolean": ("[tf][a-z]*", "[tfn][a-z]*"),
}
# For an undeclared key, by the first byte of its usual value. No number here is too long for JSONExtract.
_USUAL_UNKNOWN = (
    dict.fromkeys('"n', _USUAL["string"][1])
    | dict.fromkeys("tf", _USUAL["boolean"][1])
    | dict.fromkeys("-0123456789", r"[nul\d.-]{1,18}")
)
_PATTERNS = {
    "mark": _MARK,
    "quoted_mark": f'"{_MARK}',
    "has_long_number": rf'^(?:{_STRING}|[^"])*(?:\d[.eE]|\d{{19}})',
    "next_number": rf'((?:{_STRING}|[^"\d-])*)({_NUMBER})',
    "marked": rf'\1"{_MARK}\2"',
    "marked_number": f'"{_MARK}({_NUMBER})"',
    "marked_key": rf'"{_MARK}[^"]*"\s*:',
}


@dataclass(frozen=True)
class _Field:
    """Each text is ready for SQL."""

    key: str
    column: str
    base: str
    is_optional: bool
    rule: Rule
    pattern: str


@dataclass(frozen=True)
class UsualLine:
    """A producer keeps to one order of keys, and to one spacing."""

    keys: Sequence[str]
    is_spaced: bool
    # Of each key's value, in one such line.
    first_bytes: Sequence[str]


def parser_of(table: MessageTable, lines: str, usual: UsualLine | None) -> str:
    """Gives the columns of the table's `parsed` store for each row of `lines`. `usual` affects only its speed."""
    columns = table.header.columns
    fields = [
        _Field(literal(name), quote(name), literal(column.base), column.is_optional, rule, literal(rule.pattern))
        for name, column in columns.items()
        if (rule := rule_of(column))
    ]
    texts = literal("Tuple(" + ", ".join(f"{quote(name)} Nullable(String)" for name in columns) + ")")
    shapes = {"plain": _plain(columns), "usual": usual and _usual(columns, usual)}
    patterns = {name: literal(pattern) for name, pattern in (_PATTERNS | shapes).items() if pattern}
    unknown = [literal(key) for key in usual.keys if key not in columns] if usual else []
    return str(SQL.parse(lines, fields, texts, patterns, unknown))


def _plain_kinds(column: MessageColumn) -> list[Kind]:
    rule = rule_of(column)
    return [kind for kind in (rule.kinds if rule else ()) if kind in _PLAIN]


def _plain(columns: Mapping[str, MessageColumn]) -> str:
    keys: dict[str, list[str]] = {}
    for name, column in columns.items():
        if values := [*(_PLAIN[kind] for kind in _plain_kinds(column)), *["null"] * column.is_optional]:
            keys.setdefault("|".join(values), []).append(name)
    member = "(?:" + "|".join(rf'"(?:{"|".join(names)})" *: *(?:{values})' for values, names in keys.items()) + ")"
    return rf"^ *\{{ *{member}(?: *, *{member})* *\}} *$"


def _usual(columns: Mapping[str, MessageColumn], line: UsualLine) -> str | None:
    """None unless it is flat. The engine compiles a pattern without alternatives, and is then ten times as fast."""
    values = {}
    for key, first in zip(line.keys, line.first_bytes, strict=True):
        if key not in columns:
            values[key] = _USUAL_UNKNOWN.get(first) if re.fullmatch(r"[A-Za-z_@][\w-]*", key, re.ASCII) else None
        else:
            values[key] = next((_USUAL[kind][columns[key].is_optional] for kind in _plain_kinds(columns[key])), None)
    if not values or not all(values.values()):
        return None
    space = " " * line.is_spaced
    members = f",{space}".join(f'"{key}":{space}{value}' for key, value in values.items())
    # The pattern of an optional string runs on to the end of the line.
    return rf"^\{{{members}$" if members.endswith("[^,]*") else rf"^\{{{members}\}}$"
