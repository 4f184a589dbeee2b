"""Which columns of its inputs each column of a SELECT is computed from."""

from collections.abc import Iterator

from dwh_assets.analysis.plan import Expression, Opaque, Plan, Relation, Scan, Select, SetOperation
from dwh_assets.analysis.terms import Field

# A table and one of its columns.
Origin = tuple[str, str]


def lineage(plan: Plan, shown_only: bool = False) -> dict[str, set[Origin]]:
    """With `shown_only`, a column that is only counted, or that only orders a window, is no origin."""
    tracer = _Tracer(plan, shown_only)
    return {name: tracer.origins(one) for name, one in plan.outputs.items()}


class _Tracer:
    def __init__(self, plan: Plan, shown_only: bool) -> None:
        self._shown_only = shown_only
        self._places = {one: (part, n) for part in plan.root.walk() for n, one in enumerate(part.fields)}
        self._found: dict[Field, set[Origin]] = {}

    def origins(self, one: Field) -> set[Origin]:
        if one not in self._found:
            relation, place = self._places[one]
            own = {(relation.table.name, one.name)} if isinstance(relation, Scan) else set()
            self._found[one] = own.union(*map(self.origins, self._sources(relation, place)))
        return self._found[one]

    def _sources(self, relation: Relation, place: int) -> list[Field]:
        if isinstance(relation, Select):
            return self._read_by(relation.outputs[place])
        if isinstance(relation, SetOperation):
            return [branch.fields[place] for branch in relation.branches]
        if isinstance(relation, Opaque):
            # A recursion can move a value to any of its columns.
            return [
                *(relation.body.fields if relation.body else []),
                *(f for a in relation.arguments for f in self._read_by(a)),
            ]
        return []

    def _read_by(self, expression: Expression) -> list[Field]:
        values = (one for sub in expression.subqueries if sub.gives_values for one in sub.relation.fields)
        return [*(expression.shown if self._shown_only else expression.fields), *values]


def copied_from(relation: Relation, one: Field) -> Iterator[Origin]:
    """The columns that a field is a plain copy of, where the rows of one value depend on those of no other."""
    if isinstance(relation, Scan):
        yield relation.table.name, one.name
    elif isinstance(relation, SetOperation) and not relation.barrier:
        for branch in relation.branches:
            yield from copied_from(branch, branch.fields[relation.fields.index(one)])
    elif isinstance(relation, Select) and one in relation.separable:
        for item in relation.source.items:
            if (own := relation.separable[one].as_field) and own in item.fields:
                yield from copied_from(item.relation, own)
