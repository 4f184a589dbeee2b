"""Runs a trail: from the changed rows of an input to the values of some columns of the result."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from dwh_assets.analysis.functions import is_exact
from dwh_assets.analysis.impact import Attach, Compute, Extend, Filter, RefuseNull, Retype, Step, Trail
from dwh_assets.analysis.lookups import IS_NULL, Match, Restriction
from dwh_assets.analysis.narrowing import Narrower, aliased, column_of, matches_between
from dwh_assets.analysis.plan import Expression, Field, Item, NotUnderstoodError, Plan, Scan
from dwh_assets.analysis.text import select_of, visible_rows
from dwh_assets.analysis.workspace import Workspace
from resources.sql import fully_comparable, quote


@dataclass(frozen=True)
class _Rows:
    """A relation called `d`, the value of each field over it, and the conditions that its rows must pass."""

    relation: str
    values: Mapping[Field, str]
    conditions: tuple[str, ...] = ()
    # Known once they are in a scratch table.
    size: int | None = None

    def select(self, values: Iterable[str], joined: str = "") -> str:
        where = f" WHERE {' AND '.join(self.conditions)}" if self.conditions else ""
        return f"SELECT {_numbered(values)} FROM {self.relation} AS d{joined}{where}"


@dataclass(frozen=True)
class Follower:
    plan: Plan
    workspace: Workspace
    # For each table that has changed, a relation of its changed rows: old ones with `_sign` -1, and new ones with 1.
    changed: Mapping[str, str]
    # The tables among them with updates, which may have left all that a mention reads as it was.
    updated: Collection[str]

    def values(self, trail: Trail, wanted: Sequence[Field]) -> str | None:
        """A SELECT of those fields as c0, c1 and so on, or None if no row is left. Raises NotUnderstoodError."""
        steps = needed_steps(trail, wanted)
        needed = [set(wanted)]
        for step in reversed(steps):
            needed.insert(0, needed[0] | _reads(step, needed[0]))
        rows = self._start(trail.scan)
        for step, before, after in zip(steps, needed, needed[1:], strict=False):
            if isinstance(step, Compute):
                rows = replace(rows, values={**rows.values, step.field: step.term.sql(rows.values.__getitem__)})
            elif isinstance(step, Filter):
                rows = replace(rows, conditions=(*rows.conditions, step.term.sql(rows.values.__getitem__)))
            elif isinstance(step, Retype):
                rows = self._retyped(rows, step, after)
            elif not (rows := self._kept(rows, before)).size:
                return None
            elif isinstance(step, RefuseNull):
                if self.workspace.rows(f"{rows.select([])} WHERE {rows.values[step.field]} IS NULL LIMIT 1"):
                    raise NotUnderstoodError("a NULL in the subquery of an IN")
            else:
                rows = self._joined(rows, step, after)
        return rows.select(rows.values[one] for one in wanted)

    def _start(self, scan: Scan) -> _Rows:
        table = scan.table
        used = [one for one in scan.fields if one in self.plan.used]
        logged = [one for one in used if one.name not in table.unlogged]
        live = " WHERE NOT deleted_ind" if scan.hides_deleted else ""
        values = [f"c.{quote(one.name)}" for one in logged]
        netted = ""
        reads_all = table.columns.keys() - table.hidden <= {one.name for one in used}
        if table.name in self.updated and logged == used and not reads_all:
            types = [table.columns[one.name] for one in logged]
            groups = list(map(fully_comparable, values, types))
            # A value of a type without an exact equality is grouped by its text, and read back from that.
            values = [f"{group.partition(', c.')[0]}::{name}" for group, name in zip(groups, types, strict=True)]
            netted = f"{f' GROUP BY {_listed(groups)}' if groups else ''} HAVING sum(_sign) <> 0"
        return _made(f"(SELECT {_numbered(values)} FROM {self.changed[table.name]} AS c{live}{netted})", logged)

    def _kept(self, rows: _Rows, needed: Collection[Field]) -> _Rows:
        """The different rows, in a scratch table. Where equal values can differ, as 1.0 and 1.00 do, both stay."""
        fields = [one for one in rows.values if one in needed]
        keys = [f"c{n}" if is_exact(one.type) else f"c{n}::text" for n, one in enumerate(fields)]
        distinct = "DISTINCT" if all(is_exact(one.type) for one in fields) else f"DISTINCT ON ({_listed(keys)})"
        kept = self.workspace.keep(f"SELECT {distinct} * FROM ({rows.select(rows.values[one] for one in fields)}) AS d")
        return replace(_made(kept.relation, fields), size=kept.size)

    def _retyped(self, rows: _Rows, step: Retype, needed: Collection[Field]) -> _Rows:
        """The types come from an empty SELECT of the operation itself."""
        values = {**rows.values, **{one: rows.values[own] for one, own in step.fields if one in needed}}
        fields, item = [one for one in values if one in needed], Item(step.operation, None)
        typed = _numbered(column_of(item, "o", one) if one in item.fields else "NULL" for one in fields)
        empty = f"({select_of(self.plan, step.operation, visible_rows, {})}) AS {aliased(item, 'o')} WHERE false"
        return _made(f"(SELECT {typed} FROM {empty} UNION ALL {rows.select(values[one] for one in fields)})", fields)

    def _joined(self, rows: _Rows, step: Attach | Extend, needed: Collection[Field]) -> _Rows:
        fields = [one for one in rows.values if one in needed]
        extension = step if isinstance(step, Extend) else step.extension
        if isinstance(step, Extend):
            selects = [rows.select(rows.values[one] for one in fields)]
        else:
            item = step.item
            gained = [one for one in item.relation.fields if one in needed and one in step.fields]
            values = [*(rows.values[one] for one in fields), *(column_of(item, "o", one) for one in gained)]
            on = _condition(step.conditions, item, rows)
            states = self._states(item, step.conditions, rows, each_whole=False)
            selects = [rows.select(values, f" JOIN {state} AS {aliased(item, 'o')} ON {on}") for state in states]
            fields += gained
        if extension:
            extended = ["NULL" if one in extension.fields else rows.values[one] for one in fields]
            selects += [replace(rows, conditions=tests).select(extended) for tests in self._unmatched(extension, rows)]
        return _made(f"({' UNION ALL '.join(selects)})", fields)

    def _unmatched(self, step: Extend, rows: _Rows) -> list[tuple[str, ...]]:
        if not (item := step.item):
            return [()]
        on = _condition(step.conditions, item, rows)
        states = self._states(item, step.conditions, rows, each_whole=True)
        return [(f"NOT EXISTS (SELECT 1 FROM {state} AS {aliased(item, 'o')} WHERE {on})",) for state in states]

    def _states(self, item: Item, conditions: Sequence[Expression], rows: _Rows, each_whole: bool) -> list[str]:
        """The item's rows that the conditions can match: as they are and, if it has changed, as they were."""
        value = partial(_of_values, rows)
        compared = matches_between(conditions, item.fields, frozenset(rows.values) - item.fields)
        matches = [Match(left, operator, right.sql(value), right.type) for left, operator, right in compared]
        matches += [Match(one.is_null, IS_NULL) for one in conditions if one.is_null and one.fields <= item.fields]
        restrictions = [Restriction(rows.relation, tuple(matches))] if matches else []
        now = Narrower(self.plan, self.workspace, rows.size or 1)
        states = [now.item(item, restrictions, is_joined=True)]
        if any(scan.table.name in self.changed for scan in item.relation.scans):
            before = Narrower(self.plan, self.workspace, rows.size or 1, self.changed)
            if isinstance(item.relation, Scan) and not each_whole:
                return [*states, visible_rows(item.relation, f"({before.old_rows(item.relation)})")]
            states.append(before.item(item, restrictions, is_joined=True))
        return states


def needed_steps(trail: Trail, wanted: Iterable[Field]) -> list[Step]:
    """The steps that give the wanted fields, and the filters that need no further join."""
    joins = [step for step in _pruned(trail.steps, wanted, ()) if isinstance(step, Attach | Extend)]
    available = set(trail.scan.fields)
    filters = []
    for step in trail.steps:
        if isinstance(step, Filter) and step.term.fields <= available:
            filters.append(step)
        elif isinstance(step, Compute) and step.term.fields <= available:
            available.add(step.field)
        elif isinstance(step, Retype):
            available.update(one for one, own in step.fields if own in available)
        elif isinstance(step, Attach) and step in joins:
            available |= step.fields
        elif isinstance(step, Extend) and step not in joins:
            available -= step.fields
    return _pruned(trail.steps, wanted, filters)


def _pruned(steps: Sequence[Step], wanted: Iterable[Field], filters: Collection[Filter]) -> list[Step]:
    needed, kept = set(wanted), list[Step]()
    for step in reversed(steps):
        if step in filters or isinstance(step, RefuseNull) or _gives(step) & needed:
            needed |= _reads(step, needed)
            kept.insert(0, step)
    return kept


def _gives(step: Step) -> frozenset[Field]:
    if isinstance(step, Retype):
        return frozenset(one for one, _ in step.fields)
    if isinstance(step, Attach | Extend):
        return step.fields
    return frozenset({step.field} if isinstance(step, Compute) else ())


def _reads(step: Step, needed: Collection[Field]) -> set[Field]:
    if isinstance(step, Compute | Filter):
        return set(step.term.fields)
    if isinstance(step, Retype):
        return {own for one, own in step.fields if one in needed}
    if isinstance(step, RefuseNull):
        return {step.field}
    extension = _reads(step.extension, needed) if isinstance(step, Attach) and step.extension else set()
    own = step.item.fields if step.item else frozenset()
    return {one for condition in step.conditions for one in condition.fields - own} | extension


def _condition(conditions: Sequence[Expression], item: Item, rows: _Rows) -> str:
    def value(one: Field) -> str:
        return column_of(item, "o", one) if one in item.fields else rows.values[one]

    return " AND ".join(one.term.sql(value) for one in conditions if one.term) or "true"


def _of_values(rows: _Rows, one: Field) -> str:
    """A field of kept rows, as a restriction calls it."""
    return "s" + rows.values[one].removeprefix("d")


def _made(relation: str, fields: Iterable[Field]) -> _Rows:
    return _Rows(relation, {one: f"d.c{n}" for n, one in enumerate(fields)})


def _numbered(values: Iterable[str]) -> str:
    return _listed(f"{value} AS c{n}" for n, value in enumerate(values)) or "1 AS one"


def _listed(values: Iterable[str]) -> str:
    return ", ".join(values)
