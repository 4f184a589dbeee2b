"""The tables that a database has, and what a change to them loses."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from resources.postgres.session import Session

_COLUMNS = """
SELECT c.oid, n.nspname || '.' || c.relname, a.attnum, a.attname, format_type(a.atttypid, a.atttypmod)
FROM pg_attribute AS a JOIN pg_class AS c ON c.oid = a.attrelid JOIN pg_namespace AS n ON n.oid = c.relnamespace
WHERE a.attnum > 0 AND NOT a.attisdropped AND c.relkind IN ('r', 'p') AND {}
ORDER BY 2, 3
"""
_OF_USERS = "n.nspname !~ '^(pg_.*|gp_toolkit|information_schema|meta|dq|changes)$'"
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

    @property
    def types(self) -> dict[str, str]:
        return dict(self.columns.values())


def shapes(session: Session, where: str = _OF_USERS) -> dict[int, Shape]:
    """Returns each table's columns, by the table's oid, which outlasts a rename."""
    found: dict[int, Shape] = {}
    for oid, table, number, column, type_name in session.rows(_COLUMNS.format(where)):
        found.setdefault(oid, Shape(table, {})).columns[number] = (column, type_name)
    return found


def losses(before: Mapping[int, Shape], after: Mapping[int, Shape]) -> Iterator[tuple[str, str]]:
    """Each table that has lost something, and what."""
    for oid, shape in before.items():
        if oid not in after:
            yield shape.name, f"drops the table {shape.name}"
            continue
        for number, (column, old) in shape.columns.items():
            if number not in after[oid].columns:
                yield shape.name, f"drops the column {shape.name}.{column}"
            elif not keeps_every_value(old, new := after[oid].columns[number][1]):
                yield shape.name, f"turns {shape.name}.{column} from {old} into {new}"


def keeps_every_value(old: str, new: str) -> bool:
    """Tells whether the new type can hold every value of the old. Both are spelled as their engine spells them."""
    nullable = (f"Nullable({old})", re.sub(r"^(LowCardinality)(\(.*\))$", r"\1(Nullable\2)", old))
    if new in (old, "text", *nullable) or (old, new) in _WIDER:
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
