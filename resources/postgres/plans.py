"""The one kind of plan whose time grows with the square of the rows.

PostgreSQL takes a day that its statistics do not know yet, or a filter on an expression, for a single row. It may then
join by reading a whole input again for each row.
"""

from collections.abc import Mapping
from typing import Any

# In the planner's units: a scan of a few thousand rows.
_COSTLY = 100


def rescans(node: Mapping[str, Any]) -> bool:
    """Of a plan as EXPLAIN gives it in JSON."""
    below = node.get("Plans", [])
    compares_all_pairs = node["Node Type"] == "Nested Loop" and " = " in node.get("Join Filter", "")
    is_costly = any(one["Parent Relationship"] == "Inner" and one["Total Cost"] > _COSTLY for one in below)
    return (compares_all_pairs and is_costly) or any(map(rescans, below))
