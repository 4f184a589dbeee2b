"""A table's message contract as one ClickHouse SELECT.

JSONExtract is fast and lenient: it reads 1.9 and true as 1, and passes every fraction through a double. So it is only
asked for text, and each text is then converted strictly. What JSON type a value had, a regular expression proves for
the plain line, which is flat and has only declared keys, or those of the usual line. Any other line is also taken apart
key by key.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dwh_assets.catalog.clickhouse.contract import Kind, MessageColumn, Rule, json_keys, rule_of
from dwh_assets.catalog.clickhouse.messages import MessageTable
from resources.clickhouse.sql import literal, quote
from resources.sql import Statements

SQL = Statements(__file__)
ERROR_CLASSES = ("not_an_object", "keyset_mismatch", "field_invalid")

# A number keeps its digits by becoming a string that starts with this character, which Unicode keeps for such uses.
_MARK = "\ufdd0"
# JSONExtract refuses a whole line for the escape of half a surrogate pair, so this character takes the escape's place.
_LONE_SURROGATE = "\ufdd1"
_STRING = r'"(?:[^"\\]|\\.)*"'
_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?"
_SURROGATE_PAIR = r"\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F]"
# The usual line's pattern is exact only for keys without quotes, commas, braces or backslashes.
_SIMPLE_KEY = re.compile(r"[\w@$.:/ -]+", re.ASCII)
_PLAIN: dict[Kind, str] = {"string": _STRING, "number": r"-?\d{1,20}", "boolean": "true|false"}
# For each JSON type, the patterns of a required and of an optional value. They are exact only within valid JSON.
_USUAL: dict[Kind, tuple[str, str]] = {
    "string": ('"[^"]*"', '["n][^,]*'),
    "number": (_PLAIN["number"], r"[n\d-][ul\d]{0,19}"),
    "boolean": ("[tf][a-z]*", "[tfn][a-z]*"),
}
# The pattern of an undeclared key's value, by its usual first byte. It admits no number too long for JSONExtract.
_USUAL_UNKNOWN = (
    dict.fromkeys('"n', _USUAL["string"][1])
    | dict.fromkeys("tf", _USUAL["boolean"][1])
    | dict.fromkeys("-0123456789", r"[nul\d.-]{1,18}")
)
_PATTERNS = {
    "mark": _MARK,
    "quoted_mark": f'"{_MARK}',
    "lone_surrogate": _LONE_SURROGATE,
    "next_lone_surrogate": rf"((?:[^\\]|\\[^u]|\\u[^dD]|\\u[dD][0-7]|{_SURROGATE_PAIR})*)\\u[dD][[:xdigit:]]{{3}}",
    "has_long_number": rf'^(?:{_STRING}|[^"])*(?:\d[.eE]|\d{{19}})',
    "next_number": rf'((?:{_STRING}|[^"\d-])*)({_NUMBER})',
    "marked": rf'\1"{_MARK}\2"',
    "marked_number": f'"{_MARK}({_NUMBER})"',
    "marked_key": rf'"{_MARK}[^"]*"\s*:',
}


@dataclass(frozen=True)
class _Field:
    """A declared key, as the template needs it. `key`, `base` and `pattern` are SQL literals, and `text` is SQL."""

    key: str
    text: str
    base: str
    is_optional: bool
    may_be_blank: bool
    rule: Rule
    pattern: str


@dataclass(frozen=True)
class UsualLine:
    """The shape of most lines in a load. A producer mostly keeps to one order of keys and to one spacing."""

    keys: Sequence[str]
    is_spaced: bool
    # The first byte of each key's value in one such line, which tells its JSON type.
    first_bytes: Sequence[str]


def parser_of(table: MessageTable, lines: str, usual: UsualLine | None) -> str:
    """Gives the columns of the table's `parsed` store for each row of `lines`. `usual` affects only its speed."""
    columns = dict(zip(json_keys(table.header.columns), table.header.columns.values(), strict=True))
    # One call extracts all keys into a tuple, except the two that ClickHouse refuses as the name of a member.
    members = [key for key in columns if key not in ("", "null")]
    fields = [
        _Field(
            literal(key),
            f"_texts.{members.index(key) + 1}"
            if key in members
            else f"JSONExtract(if(_is_plain, raw_text, _odd), {literal(key)}, 'Nullable(String)')",
            literal(column.base),
            column.is_optional,
            column.required == "not_null",
            rule,
            literal(rule.pattern),
        )
        for key, column in columns.items()
        if (rule := rule_of(column))
    ]
    texts = literal("Tuple(" + ", ".join(f"{quote(key)} Nullable(String)" for key in members or ["_"]) + ")")
    shapes = {"plain": _plain(columns), "usual": usual and _usual(columns, usual)}
    patterns = {name: literal(pattern) for name, pattern in (_PATTERNS | shapes).items() if pattern}
    unknown = [literal(key) for key in usual.keys if key not in columns] if usual else []
    return str(SQL.parse(lines, fields, texts, patterns, unknown))


def _plain_kinds(column: MessageColumn) -> list[Kind]:
    rule = rule_of(column)
    return [kind for kind in (rule.kinds if rule else ()) if kind in _PLAIN]


def _pattern_of(key: str) -> str:
    """Returns a regular expression for the key as JSON spells it, with its quotes."""
    return re.sub(r"[.$^*+?()[\]{}|\\]", r"\\\g<0>", json.dumps(key, ensure_ascii=False))


def _plain(columns: Mapping[str, MessageColumn]) -> str:
    """Returns the pattern of a flat line that has only declared keys, in any order, with values of the right types."""
    keys: dict[str, list[str]] = {}
    for name, column in columns.items():
        if values := [*(_PLAIN[kind] for kind in _plain_kinds(column)), *["null"] * column.is_optional]:
            keys.setdefault("|".join(values), []).append(_pattern_of(name))
    member = "(?:" + "|".join(rf"(?:{'|'.join(names)}) *: *(?:{values})" for values, names in keys.items()) + ")"
    return rf"^ *\{{ *{member}(?: *, *{member})* *\}} *$"


def _usual(columns: Mapping[str, MessageColumn], line: UsualLine) -> str | None:
    """Returns the pattern of the usual line, or None if that line is not flat.

    The pattern has no alternatives, so the engine compiles it and matches ten times as fast.
    """
    values = {}
    for key, first in zip(line.keys, line.first_bytes, strict=True):
        if key not in columns:
            values[key] = _USUAL_UNKNOWN.get(first)
        else:
            values[key] = next((_USUAL[kind][columns[key].is_optional] for kind in _plain_kinds(columns[key])), None)
    if not values or not all(value and _SIMPLE_KEY.fullmatch(key) for key, value in values.items()):
        return None
    space = " " * line.is_spaced
    members = f",{space}".join(f"{_pattern_of(key)}:{space}{value}" for key, value in values.items())
    # The pattern of an optional string runs on to the end of the line.
    return rf"^\{{{members}$" if members.endswith("[^,]*") else rf"^\{{{members}\}}$"
