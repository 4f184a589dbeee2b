"""What a declared column accepts from a JSON message. Nothing is rounded or clamped to fit."""

import re
from dataclasses import dataclass
from typing import Literal

from dwh_assets.catalog.clickhouse.table import ClickHouseColumn

Kind = Literal["string", "number", "boolean", "array", "object"]
TYPES = "String, Bool, Float64, (U)Int8 to (U)Int256, Decimal(P, S), Date, Date32 or DateTime64(P, 'UTC')"


class MessageColumn(ClickHouseColumn):
    # The key holds one of these, which the column keeps as JSON text.
    holds: Literal["array", "object"] | None = None


@dataclass(frozen=True)
class Rule:
    # How the text is converted, which names a macro of the parser.
    conversion: Literal["text", "nested", "exact", "decimal", "float", "moment"]
    kinds: tuple[Kind, ...]
    # What the text must match.
    pattern: str = ""
    precision: int = 0


def rule_of(column: MessageColumn) -> Rule | None:
    """None if no message can fill a column of that type."""
    base = column.base
    if column.holds:
        return Rule("nested", (column.holds,)) if base == "String" else None
    if base == "String":
        return Rule("text", ("string",))
    if base == "Bool":
        return Rule("exact", ("boolean",))
    if base == "Float64":
        return Rule("float", ("number",))
    if base in ("Date", "Date32"):
        return Rule("exact", ("string",))
    if re.fullmatch(r"U?Int(8|16|32|64|128|256)", base):
        return Rule("exact", ("number",))
    if found := re.fullmatch(r"Decimal\((\d+), *(\d+)\)", base):
        whole, scale = int(found[1]) - int(found[2]), int(found[2])
        return Rule("decimal", ("string", "number"), rf"^-?(0+|0*[1-9]\d{{0,{max(whole - 1, 0)}}}){_fraction(scale)}$")
    if found := re.fullmatch(r"DateTime64\((\d), *'UTC'\)", base):
        # The years in which every precision can hold every moment.
        year = r"(19\d\d|2[01]\d\d|22[0-5]\d|226[01])"
        clock = r"([01]\d|2[0-3]):[0-5]\d"
        pattern = rf"^{year}-\d\d-\d\d[Tt ]{clock}:[0-5]\d{_fraction(int(found[1]))}([Zz]|[+-]{clock})$"
        return Rule("moment", ("string",), pattern, int(found[1]))
    return None


def _fraction(digits: int) -> str:
    return rf"(\.\d{{1,{digits}}}0*)?" if digits else r"(\.0+)?"
