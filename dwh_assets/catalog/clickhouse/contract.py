"""What a declared column accepts from a JSON message. Nothing is rounded or clamped to fit."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from dwh_assets.catalog.clickhouse.table import ClickHouseColumn

Kind = Literal["string", "number", "boolean", "array", "object"]
TYPES = "String, Bool, Float64, (U)Int8 to (U)Int256, Decimal(P, S), Date, Date32 or DateTime64(P, 'UTC')"
# The loader's columns and aliases, ClickHouse's virtual columns, and names that neither of them can handle.
_UNUSABLE_NAME = re.compile(
    r"_(dwh_.*|load_id|load_ts|file_name|line_no|fate|field|raw_text|unknown_keys|day|row"
    r"|part|part_.*|partition_.*|block_number|block_offset|row_exists|sample_factor|disk_name|distance|shard_num"
    r"|table|database)|.*[\x00-\x1f].*|",
    re.DOTALL,
)


class MessageColumn(ClickHouseColumn):
    # The message's key, if it is not the column's name.
    json_key: str | None = None
    # The key's value is an array or an object, which the column keeps as JSON text.
    holds: Literal["array", "object"] | None = None
    # With not_null, a String that is not Nullable accepts blank text.
    required: Literal["not_null"] | None = None  # type: ignore[assignment]


@dataclass(frozen=True)
class Rule:
    # The branch of the parser's `convert` macro that turns the value's text into the column's type.
    conversion: Literal["text", "nested", "exact", "decimal", "float", "moment"]
    kinds: tuple[Kind, ...]
    # A regular expression that the value's text must match.
    pattern: str = ""
    precision: int = 0


def json_keys(columns: Mapping[str, MessageColumn]) -> list[str]:
    return [name if column.json_key is None else column.json_key for name, column in columns.items()]


def mistakes_in_contract(columns: Mapping[str, MessageColumn]) -> Iterator[str]:
    keys = json_keys(columns)
    for (name, column), key in zip(columns.items(), keys, strict=True):
        if not rule_of(column):
            yield f"columns.{name}: a message cannot fill {column.type}; use {'String' if column.holds else TYPES}"
        # ClickHouse reads x.null and x.size as parts of the column x.
        parent, _, part = name.rpartition(".")
        if _UNUSABLE_NAME.fullmatch(name) or (parent in columns and part in ("null", "size")):
            yield f"a column cannot be called {name!r}; give it another name, and add json_key: {key!r}"
        if keys.count(key) > 1:
            yield f"columns.{name}: another column also reads the key {key!r}"
        if column.required and column.is_optional:
            yield f"columns.{name}: required contradicts {column.type}; leave one of them out"


def rule_of(column: MessageColumn) -> Rule | None:
    """Returns how a message's value is checked and converted, or None if no message can fill the column."""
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
        # These are the years in which DateTime64 of every precision can hold every moment.
        year = r"(19\d\d|2[01]\d\d|22[0-5]\d|226[01])"
        hour, sixty = r"([01]\d|2[0-3])", r"[0-5]\d"
        offset = rf"([Zz]|[+-]{hour}(:?{sixty})?)"
        pattern = rf"^{year}-\d\d-\d\d[Tt ]{hour}:{sixty}:{sixty}{_fraction(int(found[1]))}{offset}$"
        return Rule("moment", ("string",), pattern, int(found[1]))
    return None


def _fraction(digits: int) -> str:
    return rf"(\.\d{{1,{digits}}}0*)?" if digits else r"(\.0+)?"
