"""How a restriction of some fields becomes one of the fields that they are computed from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from dwh_assets.analysis.functions import is_exact
from dwh_assets.analysis.lookups import EQUAL_OR_NULL, Match, Restriction
from dwh_assets.analysis.plan import Expression, Item, Join, Partitioned, Scan
from dwh_assets.analysis.terms import Field, Term
from dwh_assets.analysis.workspace import Workspace
from resources.sql import quote


def partitions_in(workspace: Workspace, found: Partitioned, select: str) -> Restriction:
    """The restriction to the partitions that a SELECT names, as c0, c1 and so on."""
    kept, matches = workspace.keep(f"SELECT DISTINCT * FROM ({select}) AS d").relation, []
    for n, term in enumerate(found.by):
        has_null = workspace.rows(f"SELECT 1 FROM {kept} AS s WHERE c{n} IS NULL LIMIT 1")
        matches.append(Match(term, EQUAL_OR_NULL if has_null else "=", f"s.c{n}", term.type))
    return Restriction(kept, tuple(matches))


def column_of(item: Item, alias: str, one: Field) -> str:
    """A derived item's columns go by position, because their names may repeat."""
    return f"{alias}.{quote(one.name) if isinstance(item.relation, Scan) else f'c{item.relation.fields.index(one)}'}"


def aliased(item: Item, alias: str) -> str:
    if isinstance(item.relation, Scan):
        return alias
    return f"{alias} ({', '.join(f'c{n}' for n in range(len(item.relation.fields)))})"


def matches_between(
    conditions: Sequence[Expression], own: frozenset[Field], others: frozenset[Field]
) -> list[tuple[Term, str, Term]]:
    """The comparisons of a term over some fields with one over others. Beside an equality, a range gains little."""
    found = [
        (left, operator, right)
        for condition in conditions
        for comparison in condition.comparisons
        for left, operator, right in comparison.both_ways()
        if left.fields and left.fields <= own and right.fields and right.fields <= others
    ]
    return [one for one in found if one[1] == "="] or found


def is_alike(term: Term) -> bool:
    return bool(term.as_field) or all(one.type for one in term.fields)


def through(restrictions: Sequence[Restriction], terms: Mapping[Field, Term]) -> list[Restriction]:
    """The restrictions of a relation's fields as restrictions of what those are computed from."""
    found = []
    for restriction in restrictions:
        known = (match for match in restriction.matches if match.term.fields <= terms.keys())
        matches = [replace(match, term=match.term.substituted(terms)) for match in known]
        constant = [match for match in matches if not match.term.fields and match.operator != EQUAL_OR_NULL]
        filters = (*restriction.filters, *(f"{m.term.sql(str)} {m.operator} {m.value}" for m in constant))
        if filters or any(match.term.fields for match in matches):
            found.append(Restriction(restriction.values, tuple(m for m in matches if m.term.fields), filters))
    return found


def on_item(
    item: Item, restrictions: Sequence[Restriction], source: Join, present: frozenset[Item | Join]
) -> Iterator[Restriction]:
    """An optional item is left whole: without some of its rows, others would be NULL-extended and might match."""
    for restriction in restrictions:
        own = [match for match in restriction.matches if match.term.fields <= item.fields and item in present]
        own += [side for match in restriction.matches for side in _merged_sides(match, item, source, present)]
        if own or not restriction.matches:
            yield replace(restriction, matches=tuple(own))


def equated(
    item: Item, restrictions: Sequence[Restriction], source: Join, present: frozenset[Item | Join]
) -> list[Restriction]:
    """The restrictions as the item's own, if each matched field is its own or is joined on being equal to one."""
    with_item, same = source.present(present | {item}), {one: one for one in item.fields if item in present}
    there = {one for other in source.items if other in present for one in other.fields}
    for condition in source.holding(with_item):
        for left, operator, right in (way for one in condition.comparisons for way in one.both_ways()):
            own, other = left.as_field, right.as_field
            if operator == "=" and own and other and own in item.fields and other in there:
                same |= {other: own} if own.type == other.type and is_exact(own.type) else {}
    if any(m.operator != "=" or m.term.as_field not in same for one in restrictions for m in one.matches):
        return []
    return through(restrictions, {other: Term.of(own) for other, own in same.items()})


def _merged_sides(match: Match, item: Item, source: Join, present: frozenset[Item | Join]) -> Iterator[Match]:
    """A match on the column that a FULL JOIN merges, as a match on the item's share of it."""
    merged = match.term.coalesced
    if len(merged) > 1 and any(
        set(merged) == found for join in source.joins if join in present for found in _merges(join)
    ):
        for one in item.fields.intersection(merged):
            if not match.term.is_cast:
                yield replace(match, term=Term.of(one))
            elif match.term.type and all(other.type == one.type and is_exact(one.type) for other in merged):
                yield replace(match, term=Term.of(one).cast(match.term.type))


def _merges(side: Item | Join) -> Iterator[set[Field]]:
    """The sets of fields, one from each side of a chain of FULL JOINs, that are joined on being equal."""
    if isinstance(side, Item):
        yield from ({one} for one in side.fields)
    elif side.kind == "full":
        first, second = (list(_merges(one)) for one in side.sides)
        for left, operator, right in (way for one in side.conditions for c in one.comparisons for way in c.both_ways()):
            merged = [set(term.coalesced) for term in (left, right)]
            if operator == "=" and merged[0] in first and merged[1] in second:
                yield merged[0] | merged[1]
