"""Has a SELECT tell letters and their cases as the database does, whichever column the text comes from.

Key columns have the collation "C", which compares fast but knows no letter outside ASCII: there lower('É') is 'É'.
"""

import re
from collections.abc import Iterator

from sqlglot import exp

from dwh_assets.analysis.functions import KNOWN
from dwh_assets.analysis.query import parse
from dwh_assets.analysis.syntax import function_name, span_of

# Unlike a COLLATE of its own, this fits a value of any type, such as the range in lower(validity).
_BEFORE, _AFTER = "coalesce(", ', NULL COLLATE "default")'
_OPERATORS = (exp.ILike, exp.RegexpLike, exp.RegexpILike, exp.SimilarTo)
_OF_LETTERS = {"lower", "upper", "initcap", "casefold", *(name for name in KNOWN if name.startswith("regexp_"))}
# A look at the text spares most SELECTs a walk through their tree.
_CANDIDATES = re.compile(r'~|\b(?:ilike|similar)\b|\b[\w"]+(?=\s*\()')
_PLAIN = KNOWN - _OF_LETTERS | {"and", "as", "exists", "filter", "from", "in", "join", "on", "or", "over", "using"}


def in_default_collation(select: str) -> str:
    """A SELECT stays as it is if it names a collation in such an expression, because the two would conflict."""
    if _PLAIN.issuperset(_CANDIDATES.findall(select.lower())):
        return select
    values = list(_read_as_letters(parse(select).tree))
    if any(not isinstance(one.this, exp.Null) for value in values for one in _whole(value).find_all(exp.Collate)):
        return select
    spans = filter(None, map(span_of, values))
    for place, inserted in sorted((one for a, b in spans for one in ((a, _BEFORE), (b, _AFTER))), reverse=True):
        select = select[:place] + inserted + select[place:]
    return select


def is_wrapper(node: exp.Expr) -> bool:
    """Whether the node is one that `in_default_collation` has put around a value."""
    is_pair = function_name(node) == "coalesce" and len(node.expressions) == 2
    return is_pair and isinstance(last := node.expressions[1], exp.Collate) and isinstance(last.this, exp.Null)


def _read_as_letters(tree: exp.Expr) -> Iterator[exp.Expr]:
    for node in tree.find_all(exp.Anonymous, exp.Substring, *_OPERATORS):
        name = function_name(node) or ""
        if name in _OF_LETTERS or name.startswith("regexp_"):
            yield from node.expressions[:1]
        elif name and name not in KNOWN and not name.startswith("xml"):
            # A function's body takes the collation of its arguments.
            yield from (one for one in node.expressions if isinstance(one, exp.Column) and not one.is_star)
        elif isinstance(node, _OPERATORS) or (not name and (start := node.args.get("start")) and start.is_string):
            yield node.this


def _whole(node: exp.Expr) -> exp.Expr:
    """The output, condition or other clause of a SELECT that a value is part of."""
    while node.parent and not isinstance(node.parent, exp.Query):
        node = node.parent
    return node
