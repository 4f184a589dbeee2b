"""The tables that a database has, with their columns, and which changes of a type keep every value."""

import re
from dataclasses import dataclass, field

from resources.clickhouse.values import is_widening
from resources.postgres.session import Session

_COLUMNS = """
SELECT c.oid, n.nspname || '.' || c.relname, a.attnum, a.attname, format_type(a.atttypid, a.atttypmod),
    c.relfilenode || '/' || a.xmin::text
FROM pg_attribute AS a JOIN pg_class AS c ON c.oid = a.attrelid JOIN pg_namespace AS n ON n.oid = c.relnamespace
WHERE a.attnum > 0 AND NOT a.attisdropped AND c.relkind IN ('r', 'p') AND {}
ORDER BY 2, 3
"""
# Of the loader's own tables, only the acceptances and the feeds' archives, such as meta."stg.payments", hold data.
_WITH_DATA = """(
    n.nspname !~ '^(pg_.*|gp_toolkit|information_schema|meta|dq|changes)$'
    OR n.nspname || '.' || c.relname ~ '^(dq[.]acceptances$|meta[.].*[.])'
)"""
_INTEGER_DIGITS = {"smallint": 5, "integer": 10, "bigint": 19}
_WIDER = {
    ("smallint", "integer"),
    ("smallint", "bigint"),
    ("integer", "bigint"),
    ("real", "double precision"),
    ("date", "timestamp without time zone"),
    ("date", "timestamp with time zone"),
    ("jsonb", "json"),
}


@dataclass(frozen=True)
class Shape:
    name: str
    # Name and type by the column's number, which outlasts a rename.
    columns: dict[int, tuple[str, str]]
    # By the same numbers, a text that changes when the column is altered or the table is truncated or rewritten.
    revisions: dict[int, str] = field(default_factory=dict, compare=False)

    @property
    def types(self) -> dict[str, str]:
        return dict(self.columns.values())


def shapes(session: Session, where: str = _WITH_DATA) -> dict[int, Shape]:
    """Returns each table's columns, by the table's oid, which outlasts a rename."""
    found: dict[int, Shape] = {}
    for oid, table, number, column, type_name, revision in session.rows(_COLUMNS.format(where)):
        shape = found.setdefault(oid, Shape(table, {}))
        shape.columns[number], shape.revisions[number] = (column, type_name), revision
    return found


def keeps_every_value(old: str, new: str) -> bool:
    """Tells whether the new type can hold every value of the old. Both are spelled as their engine spells them."""
    if new == "text" or (old, new) in _WIDER or is_widening(old, new):
        return True
    had, has = _digits(old), _digits(new)
    if had is None or not new.startswith("numeric"):
        return False
    return new == "numeric" or (has is not None and has[0] >= had[0] and has[1] >= had[1])


def _digits(type_name: str) -> tuple[int, int] | None:
    """Returns how many digits a numeric type holds before and after the decimal point."""
    if found := re.fullmatch(r"numeric\((\d+),(\d+)\)", type_name):
        return int(found[1]) - int(found[2]), int(found[2])
    return (_INTEGER_DIGITS[type_name], 0) if type_name in _INTEGER_DIGITS else None
