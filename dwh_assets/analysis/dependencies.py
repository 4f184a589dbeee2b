"""Which columns of a result determine which others. It only guides choices that are right either way."""

from collections.abc import Iterable, Iterator

from dwh_assets.analysis.plan import Plan, Relation, Scan, Select, SetOperation
from dwh_assets.analysis.terms import Field

# Rows that agree in the first fields agree in the second.
Dependency = tuple[frozenset[Field], frozenset[Field]]


class Dependencies:
    def __init__(self, plan: Plan) -> None:
        self._outputs = plan.outputs
        self._all = [one for relation in plan.root.walk() for one in _own(relation)]
        self._places = {one: (part, n) for part in plan.root.walk() for n, one in enumerate(part.fields)}

    def determined(self, columns: Iterable[str]) -> set[str]:
        found = {self._outputs[name] for name in columns}
        while gained := {one for given, others in self._all if given <= found for one in others} - found:
            found |= gained
        return {name for name, one in self._outputs.items() if one in found}

    def varies(self, column: str) -> bool:
        return column not in self.determined(())

    def is_copied(self, column: str) -> bool:
        """Whether the column is a constant or an input's column, by which that input can be searched."""
        return self._is_copied(self._outputs[column])

    def _is_copied(self, one: Field) -> bool:
        relation, place = self._places[one]
        if isinstance(relation, SetOperation):
            return all(self._is_copied(branch.fields[place]) for branch in relation.branches)
        if isinstance(relation, Select):
            term = relation.outputs[place].term
            return bool(term and (term.coalesced or not term.fields) and all(map(self._is_copied, term.fields)))
        return isinstance(relation, Scan)


def _own(relation: Relation) -> Iterator[Dependency]:
    everything = frozenset(relation.fields)
    if isinstance(relation, Scan):
        for key in relation.table.keys:
            if len(fields := frozenset(one for one in relation.fields if one.name in key)) == len(key):
                yield fields, everything
    if not isinstance(relation, Select):
        return
    for join in relation.source.joins:
        gaining = {"inner": join.fields, "left": join.sides[-1].fields if join.sides else None, "full": None}[join.kind]
        for left, operator, right in (way for one in join.conditions for c in one.comparisons for way in c.both_ways()):
            if operator == "=" and gaining and left.as_field in gaining:
                yield right.fields, left.fields
    terms = {one: output.term for one, output in zip(relation.fields, relation.outputs, strict=True) if output.term}
    for one, term in terms.items():
        yield term.fields, frozenset({one})
        if term.as_field:
            yield frozenset({one}), term.fields
    for groups in filter(None, (relation.groups, relation.distinct_on)):
        named = {term.pieces: one for one, term in terms.items()}
        grouped = [group.as_field or (named.get(group.term.pieces) if group.term else None) for group in groups]
        if all(grouped):
            yield frozenset(filter(None, grouped)), everything
