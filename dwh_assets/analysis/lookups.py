"""Finds the rows of a table that match a set of values, in a form that an index can serve."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp

from dwh_assets.analysis.date_parts import periods
from dwh_assets.analysis.expressions import unwrapped
from dwh_assets.analysis.functions import INTEGERS, has_equality
from dwh_assets.analysis.plan import Input
from dwh_assets.analysis.query import parse
from dwh_assets.analysis.syntax import cast_type, function_name
from dwh_assets.analysis.terms import Term
from resources.sql import listed, quote, relation

IS_NULL = "IS NULL"
# As in `x NOT IN (SELECT ...)`, where a NULL in the subquery counts for every x.
EQUAL_OR_NULL = "= OR NULL"

_MOST_INDEXED = 6
_MOMENTS = ("date", "timestamp", "timestamptz")
_PERIODS = {"quarter": "3 months", **{unit: f"1 {unit}" for unit in ("minute", "hour", "day", "week", "month", "year")}}
_LABELS = {"YYYY": "year", "YYYY-MM": "month", "YYYYMM": "month", "YYYY-MM-DD": "day", "YYYYMMDD": "day"}
# These never fail on text, so an index of them cannot refuse a row.
_INDEXABLE = ("lower", "upper", "btrim", "ltrim", "rtrim", "initcap", "left", "right", "md5", "coalesce", "replace")


@dataclass(frozen=True)
class Match:
    """`term operator value`, where the value is SQL over a row `s` of the values."""

    term: Term
    operator: str = "="
    value: str = ""
    value_type: str | None = None


@dataclass(frozen=True)
class Restriction:
    """Holds for a row that matches some row of `values` that passes the filters."""

    values: str
    matches: tuple[Match, ...]
    filters: tuple[str, ...] = ()


@dataclass(frozen=True)
class Search:
    """One match on a table's row `i`, and what an index needs to serve it."""

    # The value, as SQL over a row `s` of the values, and the conditions, in which a NUL character stands for it.
    value: str
    conditions: tuple[str, ...]
    # The column that is searched, if it is compared as it is stored.
    column: str | None = None
    # What to index, as SQL over the table's columns. A text is indexed by its hash, because it may be too long.
    indexed: str | None = None
    by_hash: str | None = None
    is_range: bool = False


class InferredIndex(NamedTuple):
    table: str
    # As CREATE INDEX takes them, and the columns among them that are searched as they are.
    keys: tuple[str, ...]
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Lookup:
    """The rows of a table for which all the restrictions and conditions hold."""

    table: Input
    restrictions: tuple[Restriction, ...]
    conditions: tuple[Term, ...] = ()

    def sql(self, columns: Sequence[str], rows: str | None = None) -> str:
        """A SELECT of the table, or of other rows with its columns."""
        rows = rows or relation(self.table.name)
        selects = []
        for restrictions in itertools.product(*map(_alternatives, self.restrictions)):
            joins, conditions = "", [_on_row(term) for term in self.conditions]
            for n, restriction in enumerate(restrictions):
                values, searched, is_range = self._search(restriction, f"s{n}")
                if values is None:
                    conditions += searched
                elif self.table.keys and any(match.operator not in ("=", IS_NULL) for match in restriction.matches):
                    # Several values may match one row, and an EXISTS with a range cannot start from the values.
                    key = listed(self.table.keys[0], "i")
                    found = f"SELECT {key} FROM (SELECT {values}) AS s{n} JOIN {rows} AS i ON {' AND '.join(searched)}"
                    conditions.append(f"({key}) IN ({found})")
                elif is_range and self.table.keys:
                    joins += f" CROSS JOIN (SELECT DISTINCT {values}) AS s{n}"
                    conditions += searched
                else:
                    where = " AND ".join(searched) or "true"
                    conditions.append(f"EXISTS (SELECT 1 FROM (SELECT {values}) AS s{n} WHERE {where})")
            where = " AND ".join(conditions) or "true"
            selects.append(f"SELECT {listed(columns, 'i') or '1 AS one'} FROM {rows} AS i{joins} WHERE {where}")
        return " UNION ALL ".join(selects)

    @cached_property
    def searches(self) -> list[list[Search]]:
        """For each restriction, those of its matches that an index can serve."""
        found = (_searches(self.table, one) for one in self.restrictions)
        return [[search for search in searches if search.indexed] for searches in found]

    @property
    def is_by_key(self) -> bool:
        columns = ({search.column for search in searches if not search.is_range} for searches in self.searches)
        return any(found.issuperset(key) for found in columns for key in self.table.keys)

    @property
    def is_plain(self) -> bool:
        """Whether an ordinary join finds these rows through an index too."""
        return any(
            searches and (_has_index(self.table, searches) or all(one.column and not one.by_hash for one in searches))
            for searches in self.searches
        )

    @property
    def only_column(self) -> str | None:
        """The column, if the lookup is nothing but its equality with some values."""
        (restriction, *others), searches = self.restrictions, self.searches[0]
        is_bare = not (others or self.conditions or restriction.filters) and len(searches) == 1
        operators = [match.operator for match in restriction.matches]
        return searches[0].column if is_bare and operators == ["="] and not searches[0].is_range else None

    def sql_by_array(self, columns: Sequence[str]) -> str:
        """For a lookup with an `only_column`: one scan of its index for all the values."""
        values = f"ARRAY(SELECT {self.searches[0][0].value} FROM {self.restrictions[0].values} AS s)"
        where = f"i.{quote(self.only_column or '')} = ANY({values})"
        return f"SELECT {listed(columns, 'i')} FROM {relation(self.table.name)} AS i WHERE {where}"

    def indexes(self) -> Iterator[InferredIndex]:
        """Those that the table needs besides its own."""
        for searches in self.searches:
            if searches and not _has_index(self.table, searches):
                ranges = [one for one in searches if one.is_range]
                equal = sorted((one for one in searches if not one.is_range), key=lambda one: one.indexed or "")
                keys = dict.fromkeys(one.indexed or "" for one in [*equal, *ranges[:1]][:_MOST_INDEXED])
                columns = tuple(one.column for one in equal if one.column and one.indexed in keys)
                yield InferredIndex(self.table.name, tuple(keys), columns)

    def _search(self, restriction: Restriction, alias: str) -> tuple[str | None, list[str], bool]:
        """The list and FROM of a SELECT of the values, the conditions on them, and whether one is a range."""
        searches = _searches(self.table, restriction)
        hashed = not _has_index(self.table, [one for one in searches if one.indexed])
        values, conditions = [], []
        for n, search in enumerate(searches):
            values += [f"{search.value} AS v{n}"] if search.value else []
            own = [*search.conditions, *([search.by_hash] if search.by_hash and hashed else [])]
            conditions += [one.replace("\0", f"{alias}.v{n}") for one in own]
        if searches and not values and not restriction.filters:
            return None, conditions, False
        where = f" WHERE {' AND '.join(restriction.filters)}" if restriction.filters else ""
        listed_values = ", ".join(values) or "1"
        return f"{listed_values} FROM {restriction.values} AS s{where}", conditions, any(s.is_range for s in searches)


def _alternatives(restriction: Restriction) -> list[Restriction]:
    """The restrictions that share out its rows. Joined by OR, they could use no index."""
    ways = (
        [replace(match, operator="="), Match(match.term, IS_NULL)] if match.operator == EQUAL_OR_NULL else [match]
        for match in restriction.matches
    )
    return [replace(restriction, matches=matches) for matches in itertools.product(*ways)]


def _has_index(table: Input, searches: Sequence[Search]) -> bool:
    columns = {search.column for search in searches}
    return any(columns.issuperset(index) or columns == set(index[: len(columns)]) for index in table.indexes)


def _on_row(term: Term, alias: str = "i.") -> str:
    return term.sql(lambda one: one.stored(alias))


def _parsed(term: Term) -> exp.Expr | None:
    try:
        return unwrapped(parse(f"SELECT {_on_row(term)}").tree.selects[0])
    except ValueError:
        return None


def _searches(table: Input, restriction: Restriction) -> list[Search]:
    """One for each match, and one for each period that the matches give between them."""
    equal = [(node, one.value) for one in restriction.matches if one.operator == "=" and (node := _parsed(one.term))]
    ranges = [_in_period(table, cut, table.columns, Search(start, ())) for cut, start in periods(equal)]
    return [*(_search(table, match) for match in restriction.matches), *filter(None, ranges)]


def _search(table: Input, match: Match) -> Search:
    operator, value, term = match.operator.replace(EQUAL_OR_NULL, "="), match.value, _on_row(match.term)
    test = IS_NULL if operator == IS_NULL else f"{operator} \0"
    plain = Search(value, (f"{term} {test}",))
    types = {one.name: table.columns[one.name] for one in match.term.fields}
    if (node := _parsed(match.term)) is None:
        return plain
    while isinstance(node, exp.Cast) and isinstance(inner := unwrapped(node.this), exp.Column | exp.Cast):
        own = types[inner.name] if isinstance(inner, exp.Column) else cast_type(inner)
        if not _keeps_value(own, cast_type(node)):
            break
        node = inner
    is_equality = operator in ("=", IS_NULL)
    if isinstance(node, exp.Cast) and isinstance(inner := unwrapped(node.this), exp.Column) and is_equality:
        spelled = table.source_types[inner.name] if inner.name in table.spelled_one_way else None
        compared = (cast_type(node), match.value_type if value else spelled)
        if spelled and all(_keeps_value(spelled, one) or _keeps_value(one, spelled) for one in compared):
            node = inner
    if isinstance(node, exp.Column) and has_equality(types[node.name]):
        column = quote(node.name)
        if types[node.name] == "text":
            return _of_text(f"i.{column}", column, test, value, node.name) if is_equality else plain
        indexed = None if types[node.name] in ("citext", "bytea") or "[" in types[node.name] else column
        return Search(value, (f"i.{column} {test}",), node.name, indexed, is_range=not is_equality)
    if is_equality and (kind := _indexable(node, types)):
        expression = f"({_on_row(match.term, '')})"
        if kind == "text":
            return _of_text(term, expression, test, value, None)
        return replace(plain, indexed=expression)
    return (operator == "=" and _in_period(table, node, types, plain)) or plain


def _in_period(table: Input, node: exp.Expr, types: Mapping[str, str], plain: Search) -> Search | None:
    """The search for a moment that is cut to a day or the like, as one for a range of its column."""
    start, label = "\0::timestamp", node.expressions[-1] if function_name(node) == "to_char" else None
    if unit := label and label.is_string and _LABELS.get(label.name):
        start = f"to_date(\0, '{label and label.name}')::timestamp"
        node = exp.Anonymous(this="date_trunc", expressions=[exp.Literal.string(unit), node.expressions[0].copy()])
    if not (period := _period(node)):
        return None
    name, length, hours = period
    kind, column = table.source_types.get(name, types[name]), quote(name)
    if kind not in _MOMENTS or (unit and name in table.source_types):
        return None
    # Where the clocks go back at midnight, a day begins before the moment that its date is read as.
    hours += 2 if types[name] == "timestamptz" else 0
    first, end = f"{start} - interval '{hours} hours'", f"{start} + interval '{length} {hours} hours'"
    if name in table.source_types:
        # A moment that is stored as text starts with its date. That sorts as dates do, in the years of four digits.
        usual = f"CASE WHEN {start} BETWEEN '0002-01-01' AND '9998-01-01' THEN ({{}})::date::text ELSE '{{}}' END"
        last = f"greatest({end} - interval '1 microsecond', {start})"
        within = f'left(i.{column}, 10) COLLATE "C" BETWEEN {usual.format(first, "")} AND {usual.format(last, "~")}'
        return Search(plain.value, (*plain.conditions, within), None, f'left({column}, 10) COLLATE "C"', is_range=True)
    # The label of a year does not tell its era.
    within = f"i.{column} BETWEEN {first} AND {end}" + f" OR i.{column} < '0001-01-02'" * bool(unit)
    return Search(plain.value, (*plain.conditions, f"({within})"), name, column, is_range=True)


def _of_text(term: str, expression: str, test: str, value: str, column: str | None) -> Search:
    """The value gives up its collation, so that the comparison takes that of the column and its index."""
    by_hash = f"hashtext({term}) " + ("= hashtext(\0)" if value else IS_NULL)
    value = value and f'({value})::text COLLATE "default"'
    return Search(value, (f"{term} {test}",), column, f"hashtext({expression})", by_hash)


def _keeps_value(own: str | None, cast: str | None) -> bool:
    """Whether a cast gives a value that is equal to the one it was given, wherever it does not fail."""
    is_number = own in INTEGERS or bool(own and own.startswith("numeric"))
    return own == cast or (own in INTEGERS and cast in INTEGERS) or (is_number and cast == "numeric")


def _indexable(node: exp.Expr, types: dict[str, str]) -> str | None:
    """`text` or `integer`, if the expression is of that kind, immutable, and cannot fail."""
    node = unwrapped(node)
    if isinstance(node, exp.Column):
        return "integer" if types[node.name] in INTEGERS else "text" if types[node.name] == "text" else None
    if isinstance(node, exp.Literal):
        return "text" if node.is_string else "integer" if node.is_int else None
    if isinstance(node, exp.Cast):
        inner = _indexable(node.this, types)
        return inner and (
            "text"
            if cast_type(node) == "text"
            else inner
            if (inner, cast_type(node)) == ("integer", "bigint")
            else None
        )
    if isinstance(node, exp.Mod | exp.Div):
        by_number = re.fullmatch(r"[1-9]\d{0,8}", node.expression.name) and node.expression.is_int
        return "integer" if by_number and _indexable(node.this, types) == "integer" else None
    name = function_name(node)
    if name in _INDEXABLE or isinstance(node, exp.DPipe | exp.Trim):
        kinds = [_indexable(part, types) for part in node.iter_expressions()]
        is_alike = name in ("left", "right") or len(set(kinds)) == 1
        return kinds[0] if kinds and all(kinds) and is_alike else None
    return None


def _period(node: exp.Expr) -> tuple[str, str, int] | None:
    """For a moment that is cut to a day or the like: its column, the period, and a margin in hours."""
    lengths, to_day, hours = [], False, 0
    while not isinstance(node := unwrapped(node), exp.Column):
        name = function_name(node)
        if isinstance(node, exp.Cast) and cast_type(node) in _MOMENTS:
            to_day, node = to_day or cast_type(node) == "date", node.this
        elif name == "date" and len(node.expressions) == 1:
            to_day, node = True, node.expressions[0]
        elif name == "date_trunc" and len(node.expressions) == 2 and node.expressions[0].is_string:
            if not (length := _PERIODS.get(node.expressions[0].name.lower())):
                return None
            lengths.append(length)
            node = node.expressions[1]
        elif isinstance(node, exp.AtTimeZone):
            hours, node = hours + 27, node.this
        else:
            return None
    if to_day and all(length.endswith(("minute", "hour")) for length in lengths):
        lengths.append("1 day")
    return node.name, "' + interval '".join([*lengths, ""]), hours
