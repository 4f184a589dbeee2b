"""Finds the input columns on which a filter of an output column may be applied early.

PostgreSQL does not push a join through GROUP BY, so without this a few changed groups would cost the whole history.
Whatever is not understood here yields nothing, and the filter on the output alone keeps the result right.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

from sqlglot import exp
from sqlglot.optimizer.scope import Scope, build_scope

from dwh_assets.analysis.query import Query, name_of

Origin = tuple[exp.Table, str]


def origins(query: Query, output: str, columns_of: Callable[[str], Collection[str]]) -> list[Origin]:
    root = build_scope(query.tree)
    if root is None or any(clause.recursive for clause in query.tree.find_all(exp.With)):
        return []
    return list(_Tracer(query, columns_of).output(root, output))


class _Tracer:
    def __init__(self, query: Query, columns_of: Callable[[str], Collection[str]]) -> None:
        self._columns_of = columns_of
        self._tables = {id(node) for node in query.table_nodes}
        self._cte_uses = Counter(node.name for node in query.tree.find_all(exp.Table) if not node.db)

    def output(self, scope: Scope, name: str) -> Iterator[Origin]:
        query = scope.expression
        if not isinstance(query, exp.Query) or query.args.get("limit") or query.args.get("offset") or query.is_star:
            return
        if query.named_selects.count(name) != 1 or len(query.named_selects) != len(query.selects):
            return
        position = query.named_selects.index(name)
        if isinstance(query, exp.SetOperation):
            for branch in scope.set_operation_scopes:
                if isinstance(branch.expression, exp.Query) and not branch.expression.is_star:
                    yield from self.output(branch, branch.expression.selects[position].alias_or_name)
            return
        column = query.selects[position].unalias()
        if not isinstance(query, exp.Select) or not isinstance(column, exp.Column) or not _separable(query, column):
            return
        owners = [column.table] if column.table else [a for a in scope.selected_sources if self._has(scope, a, column)]
        if owners and owners[0] in scope.selected_sources:
            yield from self._source(scope, owners[0], column.name)
            for alias, joined in _joined_on(query, owners[0], column.name):
                # A joined table is reached through its index; a joined aggregate would be computed whole.
                if isinstance(scope.sources.get(alias), Scope):
                    yield from self._source(scope, alias, joined)

    def _source(self, scope: Scope, alias: str, column: str) -> Iterator[Origin]:
        node, source = scope.selected_sources[alias]
        if isinstance(source, Scope):
            shared = isinstance(node, exp.Table) and self._cte_uses[node.name] > 1
            renamed = source.outer_columns or (isinstance(node, exp.Table) and node.alias_column_names)
            if not shared and not renamed:
                yield from self.output(source, column)
        elif id(source) in self._tables and not source.alias_column_names:
            if column in self._columns_of(name_of(source)):
                yield source, column

    def _has(self, scope: Scope, alias: str, column: exp.Column) -> bool:
        source = scope.selected_sources[alias][1]
        if isinstance(source, Scope):
            return isinstance(source.expression, exp.Query) and column.name in source.expression.named_selects
        return id(source) in self._tables and column.name in self._columns_of(name_of(source))


def _separable(select: exp.Select, column: exp.Column) -> bool:
    """Whether the rows for one value of `column` can be computed without the rows for any other."""
    if any(join.side in ("FULL", "RIGHT") for join in select.args.get("joins") or []):
        return False
    if (group := select.args.get("group")) and group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
        return False
    distinct = select.args.get("distinct")
    if distinct and (on := distinct.args.get("on")) and column not in on.expressions:
        return False
    windows = (window for window in select.find_all(exp.Window) if window.parent_select is select)
    return all(column in (window.args.get("partition_by") or []) for window in windows)


def _joined_on(select: exp.Select, alias: str, name: str) -> Iterator[tuple[str, str]]:
    """The sources that are joined on being equal to `alias.name`, each with its own column."""
    for join in select.args.get("joins") or []:
        other = join.this.alias_or_name
        if other == alias:
            continue
        if alias == select.args["from_"].this.alias_or_name and name in (c.name for c in join.args.get("using") or []):
            yield other, name
        condition = join.args.get("on")
        for term in condition.flatten() if isinstance(condition, exp.And) else [condition]:
            if isinstance(term, exp.EQ) and isinstance(term.left, exp.Column) and isinstance(term.right, exp.Column):
                sides = {term.left.table: term.left.name, term.right.table: term.right.name}
                if sides.get(alias) == name and other in sides:
                    yield other, sides[other]
