"""What a SELECT does with the values of its inputs' columns, through any number of plain copies."""

from collections.abc import Iterable, Iterator

from dwh_assets.analysis.lineage import Origin
from dwh_assets.analysis.plan import Opaque, Plan, Relation, Scan, Select, SetOperation
from dwh_assets.analysis.terms import Field


def originals(root: Relation, fields: Iterable[Field]) -> Iterator[tuple[Scan, Field]]:
    """The columns of tables that some fields are plain copies of."""
    places = {one: (part, n) for part in root.walk() for n, one in enumerate(part.fields)}
    waiting = list(fields)
    while waiting:
        relation, place = places[one := waiting.pop()]
        if isinstance(relation, Scan):
            yield relation, one
        elif isinstance(relation, SetOperation):
            waiting += [branch.fields[place] for branch in relation.branches]
        elif isinstance(relation, Select):
            waiting += filter(None, [relation.outputs[place].as_field])


def read_by_type(root: Relation) -> Iterator[Field]:
    """The fields whose type can matter: all that are not only passed on, cast, or given to a function of text."""
    for relation in root.walk():
        passed_on = []
        if isinstance(relation, Select) and not relation.is_distinct:
            listed = [
                one for others in (relation.groups or [], *relation.partitions, relation.clauses) for one in others
            ]
            passed_on = [output for output in relation.outputs if output.as_field and output not in listed]
        for expression in relation.expressions():
            yield from expression.fields - expression.read_as_text if expression not in passed_on else ()
            yield from (one for sub in expression.subqueries if sub.gives_values for one in sub.relation.fields)
        if isinstance(relation, SetOperation):
            yield from (one for one in relation.fields if not (relation.only_appends and one.source_type))
        elif isinstance(relation, Opaque) and relation.body:
            yield from relation.body.fields


def ordered_columns(plan: Plan) -> set[Origin]:
    """The columns whose order can change the result."""
    ordered: set[Field] = set()
    for relation in plan.root.walk():
        ordered.update(*(expression.ordered for expression in relation.expressions()))
        if isinstance(relation, Select) and (relation.barrier or relation.distinct_on):
            picking = (one for one in relation.clauses if one not in (relation.distinct_on or ()))
            same = {one.as_field for one in relation.distinct_on or ()}
            ordered.update(one.as_field for one in picking if one.as_field and one.as_field not in same)
    return {(scan.table.name, one.name) for scan, one in originals(plan.root, ordered)}
