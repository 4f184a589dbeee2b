"""PostgreSQL's grammar, with the place of each expression in the text.

SQL that is derived from a SELECT is cut from its author's text, because sqlglot does not always write what it read.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

from sqlglot import TokenType, exp
from sqlglot.parsers.postgres import PostgresParser

from dwh_assets.analysis.functions import plain_type

# From the first character to the one after the last.
Span = tuple[int, int]

_OWN_GRAMMAR = ("CAST", "EXTRACT", "NORMALIZE", "OVERLAY", "POSITION", "SUBSTRING", "TRIM", "XMLELEMENT", "XMLTABLE")


def _placed(parse: Callable[..., Any]) -> Callable[..., Any]:
    def parse_and_place(parser: PostgresParser, *begun: Any, **options: Any) -> Any:
        first = parser._curr
        node = parse(parser, *begun, **options)
        # A method that is handed a node carries on from it, so its first token is not the expression's.
        if node is not None and not any(isinstance(one, exp.Expr) for one in begun):
            node.meta["span"] = first.start, parser._prev.end + 1
        return node

    return parse_and_place


class Parser(PostgresParser):
    """Leaves a function's name and arguments as they are. sqlglot's own would take some columns for keywords."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {name: PostgresParser.FUNCTION_PARSERS[name] for name in _OWN_GRAMMAR}
    LAMBDAS: ClassVar[dict[TokenType, Any]] = {TokenType.FARROW: PostgresParser.LAMBDAS[TokenType.FARROW]}

    _parse_disjunction = _placed(PostgresParser._parse_disjunction)
    _parse_equality = _placed(PostgresParser._parse_equality)
    _parse_bitwise = _placed(PostgresParser._parse_bitwise)
    _parse_ordered = _placed(PostgresParser._parse_ordered)
    _parse_table = _placed(PostgresParser._parse_table)
    _parse_with = _placed(PostgresParser._parse_with)


def span_of(node: exp.Expr) -> Span | None:
    if isinstance(node, exp.Column) and "start" in node.parts[0].meta and "end" in node.this.meta:
        return node.parts[0].meta["start"], node.this.meta["end"] + 1
    span: Span | None = node.meta.get("span")
    return span


def function_name(node: exp.Expr) -> str | None:
    """The name of the function that a node calls, with its schema unless that is pg_catalog."""
    if not isinstance(node, exp.Anonymous):
        return None
    name = node.name if isinstance(node.this, exp.Identifier) else node.name.lower()
    parent, schema = node.parent, ""
    if isinstance(parent, exp.Dot) and parent.expression is node:
        schema = parent.this.name
    elif isinstance(parent, exp.Table):
        schema = parent.db
    return f"{schema}.{name}" if schema not in ("", "pg_catalog") else name


def cast_type(node: exp.Cast) -> str:
    target = node.to
    return (
        _simple_type(target.this)
        if len([*filter(None, target.args.values())]) == 1
        else plain_type(target.sql("postgres"))
    )


@cache
def _simple_type(kind: exp.DType) -> str:
    """Writing SQL takes sqlglot longer than all the rest of the analysis of a cast."""
    return plain_type(exp.DataType(this=kind).sql("postgres"))


def edited(text: str, span: Span, edits: dict[Span, str]) -> str:
    """A span of the text, with parts of it replaced. An edit inside another is dropped."""
    pieces, at = [], span[0]
    for (start, end), replacement in sorted(edits.items(), key=lambda edit: (edit[0][0], -edit[0][1])):
        if at <= start and end <= span[1]:
            pieces += [text[at:start], replacement]
            at = end
    return "".join(pieces) + text[at : span[1]]
