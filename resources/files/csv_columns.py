"""Matches declared columns to those of a CSV file. The catalog imports this module, so it must not import Arrow."""

import re
import unicodedata
from typing import Literal

Kind = Literal["number", "moment"]

_NUMBER_TYPES = r"(smallint|integer|bigint|int[248]?|numeric|decimal|real|double precision|float[48]?)(\(.*\))?"
_MOMENT_TYPES = r"date|timestamp(tz)?(\(\d\))?( with(out)? time zone)?"


def kind_of(type_name: str) -> Kind | None:
    """Returns how values of the type are parsed, or None if they are stored as they came."""
    if re.fullmatch(_NUMBER_TYPES, type_name):
        return "number"
    return "moment" if re.fullmatch(_MOMENT_TYPES, type_name) else None


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).casefold())
