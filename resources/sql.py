"""Quoting and templates for PostgreSQL and Greenplum statements."""

import re
from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

# Stands for the rows that have no day: all of an undated table, and those whose day cannot be told.
NO_DAY = date.min
_EXACT_EQUALITY = re.compile(
    r"text|(small|big)?int(eger|[248])?(\[\])?|bool(ean)?|date|timestamp(tz|[ a-z]*)|uuid"
    r"|numeric\(\d+(,\d+)?\)"
)


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def relation(table: str) -> str:
    """Quotes a `layer.table` name."""
    return ".".join(map(quote, table.split(".", 1)))


def literal(value: object) -> str:
    """A quoted string, for statements that embed a user's SQL and so cannot take bound values."""
    text = str(value).replace("'", "''")
    return "E'" + text.replace("\\", "\\\\") + "'" if "\\" in text else f"'{text}'"


def listed(columns: Iterable[str], alias: str = "") -> str:
    return ", ".join(f"{alias}.{quote(c)}" if alias else quote(c) for c in columns)


def matched(columns: Iterable[str], left: str, right: str) -> str:
    return " AND ".join(f"{left}.{quote(c)} = {right}.{quote(c)}" for c in columns)


def comparable(value: str, type_name: str) -> str:
    """The value, or its text where the type has no equality or one that overlooks a difference, as of -0 from 0."""
    return value if _EXACT_EQUALITY.fullmatch(type_name) else f"{value}::text"


def fully_comparable(value: str, type_name: str) -> str:
    """A list of expressions. Greenplum 6 prints a float without its last digits, so its value is compared as well."""
    return f"{value}, " * bool(re.fullmatch(r"real|double precision|float\d?", type_name)) + comparable(
        value, type_name
    )


def day_of(column: str | None, alias: str) -> str:
    """A row's day, never NULL."""
    return f"coalesce({alias}.{quote(column)}, DATE '{NO_DAY}')" if column else f"DATE '{NO_DAY}'"


def spans(days: Iterable[date]) -> list[tuple[date, date]]:
    """Runs of consecutive days, as half-open windows."""
    windows: list[tuple[date, date]] = []
    for day in sorted(set(days) - {NO_DAY}):
        start = windows.pop()[0] if windows and windows[-1][1] == day else day
        windows.append((start, day + timedelta(1)))
    return windows


def on_days(column: str | None, alias: str, days: Iterable[date] | None) -> str:
    """A predicate that can use an index. None means all days. It may be NULL, so negate it with IS NOT TRUE."""
    if days is None:
        return "true"
    days = set(days)
    if not column:
        return "true" if NO_DAY in days else "false"
    day = f"{alias}.{quote(column)}"
    terms = [f"{day} >= DATE '{start}' AND {day} < DATE '{end}'" for start, end in spans(days)]
    return "(" + (" OR ".join(terms + [f"{day} IS NULL"] * (NO_DAY in days)) or "false") + ")"


TEMPLATES = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_FILTERS = (quote, literal, listed, matched, comparable, fully_comparable, day_of, on_days)
TEMPLATES.filters.update({function.__name__: function for function in _FILTERS})


class Statements:
    """The Jinja macros of the .sql file beside a module, compiled on first use."""

    def __init__(self, module_file: str) -> None:
        self._path = Path(module_file).with_suffix(".sql")

    def __getattr__(self, macro: str) -> Any:
        return getattr(_compiled(self._path), macro)


@cache
def _compiled(path: Path) -> object:
    return TEMPLATES.from_string(path.read_text(encoding="utf-8")).module
