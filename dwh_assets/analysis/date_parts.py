"""Reads a search by year, month and day, each extracted apart, as a search for one period."""

from collections.abc import Iterable, Iterator

from sqlglot import exp

from dwh_assets.analysis.expressions import unwrapped
from dwh_assets.analysis.functions import INTEGERS
from dwh_assets.analysis.syntax import cast_type, function_name


def periods(equalities: Iterable[tuple[exp.Expr, str]]) -> Iterator[tuple[exp.Expr, str]]:
    """From expressions and the SQL that they equal: each `date_trunc` that is thereby known, and its first day."""
    moments: dict[exp.Expr, dict[str, str]] = {}
    for node, value in equalities:
        if part := _date_part(node):
            moments.setdefault(part[1], {})[part[0]] = f"({value})::integer"
    for moment, parts in moments.items():
        if "year" not in parts:
            continue
        if "month" in parts:
            unit, month = "day" if "day" in parts else "month", parts["month"]
        elif "quarter" in parts:
            unit, month = "quarter", f"3 * {parts['quarter']} - 2"
        else:
            unit, month = "year", "1"
        cut = exp.Anonymous(this="date_trunc", expressions=[exp.Literal.string(unit), moment.copy()])
        yield cut, f"make_date({parts['year']}, {month}, {parts['day'] if unit == 'day' else 1})"


def _date_part(node: exp.Expr) -> tuple[str, exp.Expr] | None:
    """The field that an expression extracts, and the moment that it is taken from."""
    while isinstance(node := unwrapped(node), exp.Cast) and cast_type(node) in (*INTEGERS, "numeric"):
        node = node.this
    if isinstance(node, exp.Extract):
        return node.this.name.lower(), node.expression
    if function_name(node) == "date_part" and len(node.expressions) == 2 and node.expressions[0].is_string:
        return node.expressions[0].name.lower(), node.expressions[1]
    return None
