"""The columns that provably identify a row of a SELECT. Unlike a declared key, they may hold NULL."""

from collections.abc import Iterator

from dwh_assets.analysis.plan import Item, Join, Plan, Relation, Scan, Select, SetOperation
from dwh_assets.analysis.terms import Field


def inferred_key(plan: Plan) -> tuple[str, ...]:
    """Empty if none can be proved."""
    names = {one: name for name, one in plan.outputs.items()}
    keys = [key for key in _keys(plan.root) if key and key <= names.keys()]
    return tuple(name for one, name in names.items() if one in min(keys, key=len)) if keys else ()


def _keys(relation: Relation) -> Iterator[frozenset[Field]]:
    if isinstance(relation, Scan):
        for key in relation.table.keys:
            if len(fields := frozenset(one for one in relation.fields if one.name in key)) == len(key):
                yield fields
    elif isinstance(relation, SetOperation) and relation.is_distinct:
        yield frozenset(relation.fields)
    elif isinstance(relation, Select):
        if relation.is_distinct:
            yield frozenset(relation.fields)
        if not relation.has_grouping_sets and not any(output.returns_rows for output in relation.outputs):
            yield from _of_select(relation)


def _of_select(select: Select) -> Iterator[frozenset[Field]]:
    outputs = list(zip(select.fields, select.outputs, strict=True))
    by_text = {output.term.pieces: one for one, output in reversed(outputs) if output.term}
    for listed in (select.distinct_on, select.groups):
        if listed is not None:
            found = [by_text.get(one.term.pieces) if one.term else None for one in listed]
            if all(found):
                yield frozenset(filter(None, found))
    if select.groups is None:
        copies = {own: one for one, output in reversed(outputs) if (own := output.as_field)}
        if (needed := _fewest(list(copies), select.source)) is not None:
            yield frozenset(map(copies.__getitem__, needed))


def source_key(source: Join) -> frozenset[Field]:
    """Fields that tell apart the rows of a FROM clause. Empty if none can be proved to."""
    keys = (next(_keys(item.relation), frozenset()) for item in source.items)
    candidates = [
        one for item, key in zip(source.items, keys, strict=True) for one in item.relation.fields if one in key
    ]
    return frozenset(_fewest(candidates, source) or ())


def _fewest(fields: list[Field], source: Join) -> set[Field] | None:
    keys, needed = {item: list(_keys(item.relation)) for item in source.items}, set(fields)
    if any(join.kind == "full" for join in source.joins) or not _identify(needed, source, keys):
        return None
    for one in fields:
        if _identify(needed - {one}, source, keys):
            needed.remove(one)
    return needed


def _identify(fields: set[Field], source: Join, keys: dict[Item, list[frozenset[Field]]]) -> bool:
    """Whether the values of some fields leave at most one row of each item."""
    known, waiting, present = set(fields), list(keys), source.present()
    while True:
        before = len(known), len(waiting)
        for item in list(waiting):
            holding = source.holding(source.present(frozenset({item})))
            ways = (way for one in holding for comparison in one.comparisons for way in comparison.both_ways())
            equal = {left.as_field for left, operator, right in ways if operator == "=" and right.fields <= known}
            own = {one for one in item.fields if one in known or one in equal}
            if any(key <= own for key in keys[item]):
                waiting.remove(item)
                known |= item.fields
            elif item in present:
                known |= own
        if (len(known), len(waiting)) == before:
            return not waiting
