"""What the expression around a column does with it."""

from sqlglot import exp

from dwh_assets.analysis.functions import INTEGERS, OF_TEXT
from dwh_assets.analysis.letters import is_wrapper
from dwh_assets.analysis.syntax import cast_type, function_name

_OF_TEXT = (exp.Like, exp.ILike, exp.RegexpLike, exp.RegexpILike, exp.SimilarTo, exp.Trim, exp.Substring, exp.Collate)
_ORDERING = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between, exp.Ordered)


def reads_as_text(column: exp.Expr, declared: str) -> bool:
    """Whether the stored text of a column serves here as well as a value of its declared type, or better."""
    while column.parent and (isinstance(column.parent, exp.Paren) or is_wrapper(column.parent)):
        column = column.parent
    use = column.parent or column
    name = function_name(use)
    if isinstance(use, exp.Cast):
        target = cast_type(use)
        # Neither 't' nor '1.5' can be read as an integer.
        return target not in INTEGERS or declared in INTEGERS
    if isinstance(use, exp.EQ | exp.NEQ) or name == "nullif":
        return any(one.is_string and not one.name.strip() for one in use.iter_expressions())
    if isinstance(use, exp.Is):
        return isinstance(use.expression, exp.Null)
    is_of_text = name in (*OF_TEXT, "count") or (name in ("lower", "upper") and not declared.endswith("range"))
    is_parsed = name == "to_timestamp" and len(use.expressions) == 2
    return isinstance(use, (*_OF_TEXT, exp.StrPosition)) or ((is_of_text or is_parsed) and column.index == 0)


def orders(column: exp.Expr) -> bool:
    """The ORDER BY of a SELECT does not count here, because it changes the result only under a LIMIT or the like."""
    while isinstance(column.parent, exp.Paren):
        column = column.parent
    use = column.parent
    if use is None or (isinstance(use, exp.Ordered) and use.parent and isinstance(use.parent.parent, exp.Query)):
        return False
    return isinstance(use, _ORDERING) or function_name(use) in ("min", "max", "least", "greatest")
