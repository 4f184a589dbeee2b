"""Breaks the ties that a SELECT leaves open, by the keys of its rows.

The server breaks them by the order in which it happens to read the rows. That differs between a part and the whole,
so rows would change for no reason, and an audit would find them different from a build from scratch.
"""

from collections.abc import Iterator

from sqlglot import exp

from dwh_assets.analysis.expressions import unwrapped
from dwh_assets.analysis.keys import source_key
from dwh_assets.analysis.plan import Plan, Select
from dwh_assets.analysis.syntax import Span, edited, function_name, span_of

# Their results depend on the order of peers. Those of any other window function do so only in a frame of ROWS.
_NUMBERING = {"row_number", "lag", "lead", "ntile", "first_value"}
_COLLECTING = {"array_agg", "string_agg", "json_agg", "jsonb_agg"}
# A SELECT without any of these words has no ties to break.
WORDS = frozenset({*_NUMBERING, *_COLLECTING, "rows", "distinct", "limit", "fetch"})


def with_ties_broken(plan: Plan) -> str:
    edits = dict(edit for part in plan.root.walk() if isinstance(part, Select) for edit in _edits(part, plan.text))
    return edited(plan.text, (0, len(plan.text)), edits)


def _edits(select: Select, text: str) -> Iterator[tuple[Span, str]]:
    names = {one: name for item in select.source.items for one, name in item.names.items()}
    key = source_key(select.source)
    # An ordered subquery is how some write the order of an aggregate.
    is_ordered = any(
        isinstance(part, Select) and part.node.args.get("order") for part in select.walk() if part is not select
    )
    of_rows = [_value(name, one.type) for one, name in names.items() if one in key] if key <= names.keys() else []
    of_results = of_rows
    if select.groups is not None:
        groups = [one for one in select.groups if one.fields]
        written = [_value(text[slice(*one.span)], one.type) for one in groups if one.span and not one.subqueries]
        of_results = written if len(written) == len(groups) and not select.has_grouping_sets else []
    for node in select.node.walk(prune=lambda node: node is not select.node and isinstance(node, exp.Query)):
        if isinstance(node, exp.Window) and node.args.get("over") and _numbers_peers(node):
            order, partition = node.args.get("order"), node.args.get("partition_by")
            if order or (partition and not is_ordered and not node.alias):
                yield from _appended(order, partition[-1] if partition else None, of_results)
        elif function_name(node) in _COLLECTING and node.expressions and not _is_windowed(node):
            last = node.expressions[-1]
            order = last if isinstance(last, exp.Order) else None
            value = node.expressions[0] if node.expressions[0] is not order else last.this
            is_settled = node.find(exp.Distinct) or (order and value in map(unwrapped, order.expressions))
            if not is_settled and (order or not is_ordered):
                yield from _appended(order, last, of_rows)
    order, limit = select.node.args.get("order"), select.node.args.get("limit")
    picks = select.distinct_on or (isinstance(limit, exp.Limit) and not select.is_distinct)
    if order and picks and len(order.expressions) >= len(select.distinct_on or ()):
        yield from _appended(order, None, of_results)


def _value(sql: str, type_name: str | None) -> str:
    """Any order will do, so a text is wrapped, or that of an enum would be refused."""
    return f"coalesce({sql})" if type_name == "text" else sql


def _numbers_peers(window: exp.Window) -> bool:
    frame = window.args.get("spec")
    return (
        frame.text("kind").upper() == "ROWS" and not frame.args.get("exclude")
        if frame
        else function_name(window.this) in _NUMBERING
    )


def _is_windowed(call: exp.Expr) -> bool:
    return isinstance(call.parent.parent if isinstance(call.parent, exp.Filter) else call.parent, exp.Window)


def _appended(order: exp.Expr | None, after: exp.Expr | None, values: list[str]) -> Iterator[tuple[Span, str]]:
    """Adds values to an ORDER BY, or else a new one after an expression."""
    last = order.expressions[-1] if order else after
    if values and last and (span := span_of(last)):
        yield (span[1], span[1]), f"{',' if order else ' ORDER BY'} {', '.join(values)}"
