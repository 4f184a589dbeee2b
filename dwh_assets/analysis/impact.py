"""What a change of one mention of a table can affect, worked out from the SELECT alone.

A trail leads from a mention to the root. Its steps turn the changed rows, old values and new, into the values of the
fields that are still known. They may give too many rows, and never too few. With no field known, any row may change.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dwh_assets.analysis.functions import INTEGERS, is_exact
from dwh_assets.analysis.plan import Expression, Item, Join, Partitioned, Relation, Scan, Select, SetOperation, Subquery
from dwh_assets.analysis.terms import Field, Term


@dataclass(frozen=True)
class Compute:
    field: Field
    term: Term


@dataclass(frozen=True)
class Filter:
    term: Term


@dataclass(frozen=True)
class Attach:
    """Joins the rows of another item, as they are and as they were, because both sides may change in one sync."""

    item: Item
    conditions: tuple[Expression, ...]
    fields: frozenset[Field]
    # Set if the item can be NULL-extended.
    extension: "Extend | None" = None


@dataclass(frozen=True)
class Extend:
    """Adds the rows again with NULL in some fields: all, or those that an item fails to match in either state."""

    fields: frozenset[Field]
    item: Item | None = None
    conditions: tuple[Expression, ...] = ()


@dataclass(frozen=True)
class Retype:
    """Gives a branch's values the types of its set operation."""

    operation: SetOperation
    # For each field of the operation, that of the branch.
    fields: tuple[tuple[Field, Field], ...]


@dataclass(frozen=True)
class RefuseNull:
    """A NULL that enters or leaves the subquery of a NOT IN changes the result for every row."""

    field: Field


@dataclass(frozen=True)
class Widen:
    """Takes in all the rows of the partitions that have a changed row."""

    partitioned: Partitioned


Step = Compute | Filter | Attach | Extend | Retype | RefuseNull | Widen


@dataclass(frozen=True)
class Trail:
    scan: Scan
    known: frozenset[Field]
    steps: tuple[Step, ...] = ()
    # The conditions by which a subquery is tied to the rows around it, until those are reached.
    links: tuple[Expression, ...] = ()
    # The clause that left nothing of a relation's fields known.
    cause: str = ""

    def then(self, step: Step, *gained: Field) -> "Trail":
        return replace(self, steps=(*self.steps, step), known=self.known.union(gained))

    def because(self, cause: str) -> "Trail":
        return replace(self, cause=self.cause or cause)


def trails(relation: Relation) -> Iterator[Trail]:
    """One or more for each mention of a table in the relation."""
    if isinstance(relation, Scan):
        logged = (one for one in relation.fields if one.name not in relation.table.unlogged)
        yield Trail(relation, frozenset(logged))
    elif isinstance(relation, Select):
        yield from (_to_outputs(trail, relation) for trail in _through_source(relation))
    elif isinstance(relation, SetOperation) and not relation.barrier:
        yield from (_to_operation(trail, branch, relation) for branch in relation.branches for trail in trails(branch))
    else:
        yield from (trail.because(relation.barrier or "") for part in relation.parts() for trail in trails(part))


def _to_operation(trail: Trail, branch: Relation, operation: SetOperation) -> Trail:
    retyped = []
    for one, own in zip(operation.fields, branch.fields, strict=True):
        if own in trail.known and one.type:
            trail = trail.then(Compute(one, Term.of(own)), one)
        elif own in trail.known and operation.span and not operation.outer_fields:
            retyped.append((one, own))
    return trail.then(Retype(operation, tuple(retyped)), *(one for one, _ in retyped)) if retyped else trail


def _to_outputs(trail: Trail, select: Select) -> Trail:
    for one, term in select.separable.items():
        if term.fields <= trail.known:
            trail = trail.then(Compute(one, term), one)
    if (found := select.partitioned) and all(term.fields <= trail.known for term in found.by):
        trail = trail.then(Widen(found), *found.outputs)
    reached = (link for link in trail.links if link.fields - select.outer_fields <= trail.known)
    trail = replace(trail, links=tuple(link for link in reached if link.fields & select.outer_fields))
    constants = {one for one, term in select.separable.items() if not term.fields}
    if trail.links or trail.known.intersection(select.fields) - constants:
        return replace(trail, cause="")
    return trail.because(_cause(select, trail))


def _cause(select: Select, trail: Trail) -> str:
    if select.barrier:
        return select.barrier
    if select.groups == []:
        return "an aggregate without GROUP BY"
    if [] in select.partitions:
        return "a window without PARTITION BY"
    if select.partitions and not select.separable:
        return "a window or DISTINCT ON whose partitions cannot be told from the changed rows"
    if any(not item.fields & trail.known for item in select.source.items):
        return "a join that does not lead from it to a returned column"
    return (
        "a GROUP BY whose columns are not returned" if select.groups else "columns that cannot be computed row by row"
    )


def _through_source(select: Select) -> Iterator[Trail]:
    source = select.source
    for item in source.items:
        yield from (_from_item(trail, item, source) for trail in trails(item.relation))
    in_outer_joins = [one for join in source.joins[:-1] for one in join.conditions]
    for expression in select.expressions():
        for subquery in expression.subqueries:
            for trail in _to_operand(subquery):
                if expression in in_outer_joins:
                    yield trail.because("a subquery in an outer join's ON")
                # Such a SELECT can return a row although its FROM has none.
                elif select.barrier or select.groups == []:
                    yield trail
                else:
                    yield _with_links(_spread(trail, source, frozenset(), frozenset())[0], source)


def _to_operand(subquery: Subquery) -> Iterator[Trail]:
    operand, result = subquery.operand, subquery.relation.fields[0] if subquery.relation.fields else None
    for trail in trails(subquery.relation):
        if not operand or not operand.fields or result not in trail.known or (trail.links and not subquery.is_filter):
            yield trail if trail.links else replace(trail, cause="a subquery that is not correlated with the row")
            continue
        equal = replace(trail, links=(*trail.links, Expression.equality(operand, Term.of(result))))
        if subquery.is_filter:
            yield equal
        else:
            yield equal.then(RefuseNull(result))
            # For a NULL, IN tells whether the subquery has any row at all.
            yield replace(trail, links=(Expression.null_test(operand),))


def _from_item(trail: Trail, item: Item, source: Join) -> Trail:
    present: frozenset[Item | Join] = frozenset()
    attached = frozenset({item})
    side: Item | Join = item
    for join in source.joins:
        if side not in join.sides:
            continue
        trail, present = _spread(trail, join, present | {side}, attached)
        if side not in join.kept_sides:
            trail = trail.then(_extension(side, join, trail.known))
            trail = replace(trail, links=tuple(link for link in trail.links if not link.fields & side.fields))
            present -= {*side.items, *(side.joins if isinstance(side, Join) else ())}
        side = join
    return _with_links(trail, source)


def _with_links(trail: Trail, source: Join) -> Trail:
    """Adds the conditions that tie the SELECT to a query around it."""
    own = (one for one in source.conditions if one.term and not one.fields <= source.fields)
    return replace(trail, links=(*trail.links, *own))


def _extension(side: Item | Join, join: Join, known: frozenset[Field]) -> Extend:
    """The NULL-extension of one side of an outer join."""
    fields = side.fields & known
    is_testable = all(one.term and one.fields - side.fields <= known for one in join.conditions)
    if isinstance(side, Item) and side.stands_alone and is_testable:
        return Extend(fields, side, tuple(join.conditions))
    return Extend(fields)


def _spread(
    trail: Trail, join: Join, present: frozenset[Item | Join], attached: frozenset[Item]
) -> tuple[Trail, frozenset[Item | Join]]:
    """Makes known all the fields of a join that can be reached from the known ones."""
    linked = {one for link in trail.links for one in link.needs_values}
    present = join.present(present | {item for item in join.items if item.fields & linked})
    holding = [*join.holding(present), *trail.links]
    attached |= {step.item for step in trail.steps if isinstance(step, Attach)}
    while True:
        for condition in holding:
            if condition.term and condition.fields <= trail.known and Filter(condition.term) not in trail.steps:
                trail = trail.then(Filter(condition.term))
        if copy := next(_copies(holding, trail.known, join), None):
            trail = trail.then(copy, copy.field)
            continue
        ways = [way for item in join.items if item not in attached for way in _attachments(item, trail, join, present)]
        if not ways:
            return trail, present
        step = max(ways, key=_by_equality)
        trail, attached = trail.then(step, *step.fields), attached | {step.item}


def _copies(conditions: Sequence[Expression], known: frozenset[Field], join: Join) -> Iterator[Compute]:
    """A field that is equal to a known one needs no join."""
    for left, operator, right in (way for one in conditions for found in one.comparisons for way in found.both_ways()):
        one, other = left.as_field, right.as_field
        if operator == "=" and one and other and one in join.fields - known and other in known:
            if one.type == other.type and is_exact(one.type):
                yield Compute(one, right)
            elif one.type == "bigint" and other.type in INTEGERS:
                yield Compute(one, right.cast("bigint"))


def _attachments(item: Item, trail: Trail, join: Join, present: frozenset[Item | Join]) -> Iterator[Attach]:
    holding = [*join.holding(join.present(present | {item})), *trail.links]
    usable = [
        one for one in holding if one.term and one.fields & item.fields and one.fields - item.fields <= trail.known
    ]
    is_tied = any(one.fields - item.fields or one in trail.links for one in usable)
    if not item.stands_alone or not is_tied:
        return
    fields, extension = item.fields - trail.known, None
    if item not in present:
        [parent] = [one for one in join.joins if item in one.sides]
        others_are_there = parent.kind != "inner" and all(side in present for side in parent.sides if side is not item)
        extension = (
            replace(_extension(item, parent, trail.known), fields=fields) if others_are_there else Extend(fields)
        )
    yield Attach(item, tuple(usable), fields, extension)


def _by_equality(step: Attach) -> bool:
    comparisons = (one for condition in step.conditions for one in condition.comparisons)
    return any(one.operator == "=" and one.left.fields and one.right.fields for one in comparisons)
