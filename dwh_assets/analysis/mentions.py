"""What SQL mentions besides its columns: the clock, functions and relations.

It is found word by word, without a grammar, so that the body of a PL/pgSQL function is read as a SELECT is.
"""

import re
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from functools import cache

from resources.sql import literal

# Comments and quoted text, in which a word means nothing. A comment may hold one more.
INERT = (
    r"--[^\n]*|/\*(?:/\*.*?\*/|.)*?\*/|\b[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'"
    r"|\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$"
)
_PART = r'"(?:[^"]|"")+"|[^\W\d][\w$]*'
# A word such as 'today' may be read as a date, except as the result of a CASE or a SELECT.
_WORDS = re.compile(
    r"(?:THEN|ELSE)\s+'\w+'(?!\s*::)|'\w+'\s+AS\s+(?!date\b|timestamp)|AS\s+(?:current_|localtime)\w*"
    rf"|'\s*(?P<moment>now|today|tomorrow|yesterday)(?:\s[\d\s:]*)?'|{INERT}"
    rf"|(?P<name>(?:{_PART})(?:\s*\.\s*(?:{_PART}))*)(?P<call>\s*\((?:\s*\))?)?",
    re.DOTALL | re.IGNORECASE,
)
# These give the moment at which the transaction began, each in its type.
_TRANSACTION_CLOCKS = {
    "current_date": "date",
    "current_time": "timetz",
    "current_timestamp": "timestamptz",
    "localtime": "time",
    "localtimestamp": "timestamp",
    "now()": "timestamptz",
    "transaction_timestamp()": "timestamptz",
}
# The server calls these stable, although they differ from one load to the next.
_OTHER_CLOCKS = {"current_time", "current_timestamp", "localtime", "localtimestamp", "statement_timestamp"}

# A schema, which is empty where none is written, and a name in it.
Name = tuple[str, str]


class Pace(IntEnum):
    """How often a result changes with nothing but time."""

    NEVER = 0
    DAILY = 1
    ALWAYS = 2


@dataclass(frozen=True)
class Mentions:
    pace: Pace
    # The pace that is left after `at_moment`.
    unpinned_pace: Pace
    calls: frozenset[Name]
    # Every other name. Any of them may be a relation's.
    names: frozenset[Name]


@cache
def mentions(sql: str) -> Mentions:
    pinned, unpinned = Pace.NEVER, Pace.NEVER
    calls, names = set[Name](), set[Name]()
    for moment, _, written, call in set(_WORDS.findall(sql)):
        if moment:
            unpinned = max(unpinned, Pace.ALWAYS if moment.lower() == "now" else Pace.DAILY)
        elif type_name := _TRANSACTION_CLOCKS.get(_spelling(written, call)):
            pinned = max(pinned, Pace.DAILY if type_name == "date" else Pace.ALWAYS)
        elif written:
            name = _name(written)
            (calls if call else names).add(name)
            if call and name[1] in _OTHER_CLOCKS:
                unpinned = Pace.ALWAYS
            elif call and name[1] == "age" and _asks_age_today(sql):
                unpinned = max(unpinned, Pace.DAILY)
    return Mentions(max(pinned, unpinned), unpinned, frozenset(calls), frozenset(names))


def at_moment(sql: str, moment: datetime) -> str:
    """The SQL as it would have run in a transaction that began at that moment."""

    def pinned(found: re.Match[str]) -> str:
        spelling = _spelling(found["name"] or "", found["call"] or "")
        if type_name := _TRANSACTION_CLOCKS.get(spelling):
            # As a subquery, it gives an output the name that the clock would.
            return f'(SELECT {literal(moment)}::timestamptz::{type_name} AS "{spelling.removesuffix("()")}")'
        return found[0]

    return _WORDS.sub(pinned, sql)


def _spelling(name: str, call: str) -> str:
    return name.lower().removeprefix("pg_catalog.") + "".join(call.split())


@cache
def _name(written: str) -> Name:
    parts = [part[1:-1].replace('""', '"') if part[0] == '"' else part.lower() for part in re.findall(_PART, written)]
    return "".join(parts[-2:-1]), parts[-1]


def _asks_age_today(sql: str) -> bool:
    """Whether age() is called with one argument, and so counts from today."""
    commas: list[int | None] = []
    for found in re.finditer(rf"{INERT}|\bage\s*\(|[][(),]", sql, re.DOTALL | re.IGNORECASE):
        if found[0][-1] in "([" and not found[0].startswith("--"):
            commas.append(0 if len(found[0]) > 1 else None)
        elif found[0] == "," and commas and commas[-1] is not None:
            commas[-1] += 1
        elif found[0] in (")", "]") and commas and commas.pop() == 0:
            return True
    return False
