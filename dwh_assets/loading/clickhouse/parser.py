"""A table's message contract as one ClickHouse SELECT.

JSONExtract is fast and lenient: it reads 1.9 and true as 1, and passes every fraction through a double. So it is only
asked for text, and each text is then converted strictly. What JSON type a value had, a regular expression proves for
the plain line, which is flat and has only declared keys. Any other line is also taken apart key by key.
"""

from dataclasses import dataclass

from dwh_assets.catalog.clickhouse.contract import Kind, MessageColumn, Rule, rule_of
from dwh_assets.catalog.clickhouse.messages import MessageTable
from resources.clickhouse_sql import literal, quote
from resources.sql import Statements

SQL = Statements(__file__)
ERROR_CLASSES = ("not_an_object", "keyset_mismatch", "field_invalid")

# A number keeps its digits by becoming a string that starts with this character, which Unicode keeps for such uses.
_MARK = "\ufdd0"
_STRING = r'"(?:[^"\\]|\\.)*"'
_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?"
_PLAIN: dict[Kind, str] = {"string": _STRING, "number": r"-?\d{1,20}", "boolean": "true|false"}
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


def parser_of(table: MessageTable, lines: str, load_id: str) -> str:
    """Gives the columns of the table's `parsed` store for each row of `lines`."""
    columns = table.header.columns
    fields = [
        _Field(
            literal(name),
            quote(name),
            literal(column.base),
            column.is_optional,
            rule,
            literal(rule.pattern),
        )
        for name, column in columns.items()
        if (rule := rule_of(column))
    ]
    texts = literal("Tuple(" + ", ".join(f"{quote(name)} Nullable(String)" for name in columns) + ")")
    patterns = {name: literal(pattern) for name, pattern in (_PATTERNS | {"plain": _plain(columns)}).items()}
    return str(SQL.parse(lines, fields, texts, patterns, literal(load_id)))


def _plain(columns: dict[str, MessageColumn]) -> str:
    keys: dict[str, list[str]] = {}
    for name, column in columns.items():
        rule = rule_of(column)
        values = [_PLAIN[kind] for kind in (rule.kinds if rule else ()) if kind in _PLAIN] + [
            "null"
        ] * column.is_optional
        if values:
            keys.setdefault("|".join(values), []).append(name)
    member = "(?:" + "|".join(rf'"(?:{"|".join(names)})" *: *(?:{values})' for values, names in keys.items()) + ")"
    return rf"^ *\{{ *{member}(?: *, *{member})* *\}} *$"
