"""Resolves a SELECT against the columns of its inputs, as PostgreSQL would."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from sqlglot import TokenType, exp

from dwh_assets.analysis import functions
from dwh_assets.analysis.copies import originals, read_by_type
from dwh_assets.analysis.expressions import Columns, Names, Reader, distinct_names, name_of_output, unwrapped
from dwh_assets.analysis.plan import (
    Expression,
    Input,
    Item,
    Join,
    NotUnderstoodError,
    Opaque,
    Plan,
    Relation,
    Scan,
    Select,
    SetOperation,
)
from dwh_assets.analysis.query import Query, name_of
from dwh_assets.analysis.syntax import Span, function_name, span_of
from dwh_assets.analysis.terms import Field, Term
from resources.sql import quote

# Each use of a CTE is resolved by itself, so a chain of CTEs that each use the last twice doubles at every step.
_MOST_RELATIONS = 2000
_CLAUSES = {"expressions", "from_", "joins", "where", "group", "having", "windows", "distinct", "order", "with_"}
_LIMITS = {"limit", "offset"}


@dataclass(frozen=True)
class _Cte:
    node: exp.CTE
    # The CTEs and the outer columns that its own SELECT can see.
    ctes: Mapping[str, "_Cte"]
    outer: Names | None
    may_recurse: bool
    # While a recursive CTE is being resolved, the names of its columns.
    columns: tuple[str, ...] | None = None


def resolve(query: Query, inputs: Mapping[str, Input]) -> Plan:
    """Raises NotUnderstoodError."""
    typed: set[tuple[int, str]] = set()
    while True:
        resolver = _Resolver(query, inputs, typed)
        root = resolver.relation(query.tree, None, {})
        # A column that is stored as text is read in its declared type wherever that can matter.
        read = originals(root, read_by_type(root)) if any(one.source_types for one in inputs.values()) else ()
        if not (more := {(id(scan.node), one.name) for scan, one in read if one.source_type}):
            break
        typed |= more
    root.span = 0, len(query.text)
    own = {one for scan in root.scans for one in scan.fields if one.name in scan.table.hidden}
    shown = [one for one in root.fields if not _is_starred_from(one, own)]
    outputs = dict(zip(distinct_names(one.name for one in shown), shown, strict=True))
    clauses = query.tree.find_all(exp.With) if "with" in query.words else ()
    withs = [span for clause in clauses if (span := span_of(clause))]
    return Plan(query.text, root, outputs, withs, resolver.foreign_functions)


def _is_starred_from(one: Field, originals: set[Field]) -> bool:
    return one in originals or (bool(one.starred) and _is_starred_from(one.starred[0], originals))


@dataclass
class _Resolver:
    query: Query
    inputs: Mapping[str, Input]
    # The columns to cast, each with the id of its mention.
    typed: set[tuple[int, str]]
    foreign_functions: set[str] = field(default_factory=set)
    relations: int = 0

    def relation(self, node: exp.Expr, outer: Names | None, ctes: Mapping[str, _Cte]) -> Relation:
        self.relations += 1
        if self.relations > _MOST_RELATIONS:
            raise NotUnderstoodError("so many uses of its CTEs")
        if clause := node.args.get("with_"):
            for cte in clause.expressions:
                ctes = {**ctes, cte.alias: _Cte(cte, ctes, outer, clause.recursive)}
        relation: Relation
        if isinstance(node, exp.Subquery):
            relation = self.relation(node.this, outer, ctes)
        elif isinstance(node, exp.SetOperation):
            relation = self._set_operation(node, outer, ctes)
        elif isinstance(node, exp.Select):
            relation = self._select(node, outer, ctes)
        elif isinstance(node, exp.Values):
            relation = self._values(node, self._reader(Names(outer), ctes))
        else:
            raise NotUnderstoodError(f"the clause {node.key.upper()}")
        if limits := [node.args[name] for name in _LIMITS if node.args.get(name)]:
            relation.barrier = "LIMIT"
            if not isinstance(node, exp.Select):
                if any(one.find(exp.Query, exp.Column) for one in limits) or isinstance(node, exp.Subquery):
                    raise NotUnderstoodError("a LIMIT outside its SELECT")
        return relation

    def _reader(self, names: Names, ctes: Mapping[str, _Cte]) -> Reader:
        def subquery(node: exp.Expr, outer: Names) -> Relation:
            return self.relation(node, outer, ctes)

        return Reader(self.query.text, names, subquery, self.foreign_functions)

    def _set_operation(self, node: exp.SetOperation, outer: Names | None, ctes: Mapping[str, _Cte]) -> Relation:
        is_distinct = bool(node.args.get("distinct"))
        only_appends = isinstance(node, exp.Union) and not is_distinct
        branches = [self.relation(side, outer, ctes) for side in (node.this, node.expression)]
        if len(branches[0].fields) != len(branches[1].fields):
            raise NotUnderstoodError(f"a {node.key.upper()} of unlike numbers of columns")
        fields = []
        for left, right in zip(branches[0].fields, branches[1].fields, strict=True):
            starred = (left, right) if left.starred else ()
            source_type = left.source_type if left.source_type == right.source_type else None
            fields.append(Field(left.name, left.type if left.type == right.type else None, starred, False, source_type))
        # A chain is held as one operation. sqlglot does not bind INTERSECT first, so its brackets cannot be trusted.
        first = branches[0]
        if isinstance(first, SetOperation) and isinstance(node.this, exp.SetOperation) and not first.barrier:
            branches = [*first.branches, branches[1]]
            only_appends, is_distinct = only_appends and first.only_appends, is_distinct and first.is_distinct
        return SetOperation(fields=fields, branches=branches, only_appends=only_appends, is_distinct=is_distinct)

    def _select(self, node: exp.Select, outer: Names | None, ctes: Mapping[str, _Cte]) -> Select:
        if other := [name for name, given in node.args.items() if given and name not in _CLAUSES | _LIMITS]:
            raise NotUnderstoodError(f"the clause {other[0].upper()}")
        names = Names(outer)
        source = Join("inner", [], [])
        if start := node.args.get("from_"):
            tree, names.columns = self._joined(start.this, node.args.get("joins") or [], names, ctes)
            source = _inner([tree], [])
        reader = self._reader(names, ctes)
        source.conditions += reader.conditions(node.args.get("where"))
        select = Select(node=node, fields=[], source=source, outputs=[])
        for one, output in self._outputs(node, reader):
            one.source_type = output.as_field.source_type if output.as_field else None
            select.fields.append(one)
            select.outputs.append(output)
        self._add_clauses(select, node, reader)
        return select

    def _outputs(self, node: exp.Select, reader: Reader) -> Iterator[tuple[Field, Expression]]:
        names = reader.names
        for column in node.expressions:
            if isinstance(column, exp.Star | exp.Column) and column.is_star:
                aliases = [column.table] if isinstance(column, exp.Column) else list(names.items)
                rows = [names.whole_row(alias) for alias in aliases]
                for name, value in rows[0] if isinstance(column, exp.Column) else names.columns:
                    yield Field(name, value.type, value.term.coalesced if value.term else ()), replace(value)
            else:
                output = reader.read(column)
                yield Field(name_of_output(column), output.type), output

    def _add_clauses(self, select: Select, node: exp.Select, reader: Reader) -> None:
        def listed(item: exp.Expr, outputs_first: bool = True) -> Expression:
            """An entry of GROUP BY, ORDER BY or DISTINCT ON, which may be the name or the position of an output."""
            item = unwrapped(item)
            if item.is_int and 0 < int(item.name) <= len(select.outputs):
                return select.outputs[int(item.name) - 1]
            if isinstance(item, exp.Column) and not item.table:
                named = [
                    output for one, output in zip(select.fields, select.outputs, strict=True) if one.name == item.name
                ]
                if named and (outputs_first or not reader.names.own_column(item.name)):
                    return named[0]
            return reader.read(item)

        if group := node.args.get("group"):
            if group.find(exp.Rollup, exp.Cube, exp.GroupingSets) or any(
                not t.expressions for t in group.find_all(exp.Tuple)
            ):
                select.barrier, select.has_grouping_sets = "grouping sets", True
            select.groups = [listed(item, outputs_first=False) for item in group.iter_expressions()]
        if distinct := node.args.get("distinct"):
            if on := distinct.args.get("on"):
                select.distinct_on = [listed(item) for item in (on.expressions if isinstance(on, exp.Tuple) else [on])]
                select.partitions.append(select.distinct_on)
            select.is_distinct = not on
        select.clauses += reader.conditions(node.args.get("having"))
        if order := node.args.get("order"):
            select.clauses += map(listed, order.expressions)
        select.clauses += [reader.read(node.args[name]) for name in sorted(_LIMITS) if node.args.get(name)]
        named_windows = {window.name: window for window in node.args.get("windows") or []}
        used_windows = list(reader.windows)
        select.clauses += [reader.read(part) for window in named_windows.values() for part in window.iter_expressions()]
        for window in used_windows:
            for _ in named_windows:
                window = named_windows.get(window.alias, window)
            select.partitions.append([reader.read(part) for part in window.args.get("partition_by") or []])
        if select.groups is None and (reader.aggregates or node.args.get("having")):
            select.groups = []

    def _joined(
        self, first: exp.Expr, joins: list[exp.Join], names: Names, ctes: Mapping[str, _Cte]
    ) -> tuple[Item | Join, Columns]:
        """A comma binds less than JOIN does."""
        before: list[Item | Join] = []
        earlier: Columns = []
        visible = names.columns
        tree, columns = self._item(first, names, ctes)
        for join in joins:
            names.columns = [*visible, *earlier, *columns]
            other, others = self._item(join.this, names, ctes)
            if not any(join.args.get(name) for name in ("kind", "side", "method", "on", "using")):
                before, earlier, tree, columns = [*before, tree], earlier + columns, other, others
                continue
            if join.kind not in ("", "INNER", "OUTER", "CROSS") or join.method not in ("", "NATURAL"):
                raise NotUnderstoodError(f"a {join.method or join.kind} JOIN")
            seen = replace(names, columns=columns + others)
            conditions = self._reader(seen, ctes).conditions(join.args.get("on"))
            shared = [name.name for name in join.args.get("using") or []]
            if join.method:
                shared = [name for name, _ in columns if name in dict(others)]
                for alias in names.scans:
                    names.whole_row(alias)
            merged: Columns = []
            for name in shared:
                left, right = Names(columns=columns).own_column(name), Names(columns=others).own_column(name)
                if not (left and left.term and right and right.term):
                    raise NotUnderstoodError(f"USING ({name})")
                for one in left.fields | right.fields:
                    one.mark_named()
                conditions.append(Expression.equality(left.term, right.term))
                merged.append((name, _merged(left, right, join.side)))
            columns = merged + [(name, value) for name, value in columns + others if name not in shared]
            if not join.side:
                tree = _inner([tree, other], conditions)
            else:
                sides = [other, tree] if join.side == "RIGHT" else [tree, other]
                tree = Join("full" if join.side == "FULL" else "left", sides, conditions)
        names.columns = visible
        return _inner([*before, tree], []) if before else tree, earlier + columns

    def _item(self, node: exp.Expr, names: Names, ctes: Mapping[str, _Cte]) -> tuple[Item | Join, Columns]:
        if node.args.get("joins"):
            # The tree is shared, so the joins are hidden from a shallow copy.
            alone = type(node)()
            alone.args = {name: given for name, given in node.args.items() if name != "joins"}
            alone.meta.update(original=node, start=(span_of(node) or (None,))[0])
            return self._joined(alone, node.args["joins"], names, ctes)
        if isinstance(node, exp.Subquery) and not node.alias:
            if isinstance(node.this, exp.Table) or (
                node.this.args.get("joins") and not isinstance(node.this, exp.Select)
            ):
                return self._item(node.this, names, ctes)
        item, alias, own_names = self._single(node, names, ctes)
        renamed = node.alias_column_names
        if renamed and isinstance(item.relation, Scan):
            item.relation.is_spread = True
        own_names = [*renamed, *own_names[len(renamed) :]]
        if len(own_names) != len(item.relation.fields) or alias in names.items:
            raise NotUnderstoodError(f"the alias {alias}")
        columns = [
            (name, Expression.of(Term.of(one))) for name, one in zip(own_names, item.relation.fields, strict=True)
        ]
        names.items[alias] = columns
        for name, one in zip(own_names, item.relation.fields, strict=True):
            if own_names.count(name) == 1 and "?" not in name + alias:
                item.names[one] = f"{quote(alias)}.{quote(name)}"
        if isinstance(item.relation, Scan):
            names.scans[alias] = item.relation
        return item, columns

    def _single(self, node: exp.Expr, names: Names, ctes: Mapping[str, _Cte]) -> tuple[Item, str, list[str]]:
        """An item, its alias, and the names of its columns before the alias renames any."""
        inner = node.this if isinstance(node, exp.Lateral) else node
        alias = node.alias
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            if any(given for name, given in node.args.items() if name not in ("this", "db", "alias")):
                raise NotUnderstoodError(f"the way it reads {name_of(node)}")
            span: Span | None = node.parts[0].meta["start"], node.this.meta["end"] + 1
            if node.db or node.name not in ctes:
                relation: Relation = self._scan(node.meta.get("original", node))
            elif (columns := ctes[node.name].columns) is not None:
                relation, span = Opaque(fields=[Field(name) for name in columns]), None
            else:
                relation = self._cte(ctes[node.name])
            item = Item(relation, span, "" if alias else f" AS {quote(node.name)}")
            given = [] if node.db or node.name not in ctes else ctes[node.name].node.alias_column_names
            if given:
                listed = ", ".join(map(quote, given))
                relation.frame = f"SELECT * FROM ({relation.frame[0]}", f"{relation.frame[1]}\n) AS cte ({listed})"
                for one, name in zip(relation.fields, given, strict=False):
                    one.name = name
            return item, alias or node.name, [one.name for one in relation.fields]
        if isinstance(inner, exp.Subquery):
            relation = self.relation(inner, names if isinstance(node, exp.Lateral) else names.outer, ctes)
            start = node.meta["start"] if "original" in node.meta else (span_of(node) or (None,))[0]
            relation.span = inside = self._brackets_after(start)
            item = Item(relation, (inside[0] - 1, inside[1] + 1))
        else:
            reader = self._reader(replace(names), ctes)
            relation = self._values(node, reader) if isinstance(node, exp.Values) else self._function(node, reader)
            relation.span, relation.frame = span_of(node), ("SELECT * FROM ", "")
            item = Item(relation, None)
        return item, alias or f"?item {len(names.items)}?", [one.name for one in relation.fields]

    def _scan(self, node: exp.Table) -> Scan:
        if not (table := self.inputs.get(name_of(node))):
            raise NotUnderstoodError(f"the table {name_of(node)}")
        fields = []
        for name, stored in table.columns.items():
            if (id(node), name) in self.typed:
                fields.append(Field(name, table.source_types[name], is_cast=True))
            elif name not in table.hidden or name in self.query.words:
                known = None if stored == functions.UNKNOWN else stored
                fields.append(Field(name, known, source_type=table.source_types.get(name)))
        return Scan(fields=fields, table=table, node=node)

    def _cte(self, cte: _Cte) -> Relation:
        body, name = cte.node.this, cte.node.alias
        if cte.may_recurse and any(one.name == name and not one.db for one in body.find_all(exp.Table)):
            if not isinstance(body, exp.Union) or body.args.get("with_") or cte.node.parent.args.get("search"):  # type: ignore[union-attr]
                raise NotUnderstoodError(f"the recursion of {name}")
            given = cte.node.alias_column_names
            own = [one.name for one in self.relation(body.this, cte.outer, cte.ctes).fields]
            columns = (*given, *own[len(given) :])
            inner = self.relation(body, cte.outer, {**cte.ctes, name: replace(cte, columns=columns)})
            relation: Relation = Opaque(fields=[Field(one) for one in columns], body=inner, barrier="WITH RECURSIVE")
            start = f"WITH RECURSIVE {quote(name)} ({', '.join(map(quote, columns))}) AS ("
            relation.frame = start, f"\n) SELECT * FROM {quote(name)}"
        else:
            relation = self.relation(body, cte.outer, cte.ctes)
        relation.span = self._brackets_after(cte.node.args["alias"].this.meta["start"], TokenType.ALIAS)
        return relation

    def _values(self, node: exp.Values, reader: Reader) -> Opaque:
        fields = [Field(f"column{n}") for n, _ in enumerate(node.expressions[0].expressions, 1)]
        return Opaque(fields=fields, arguments=[reader.read(row) for row in node.expressions], barrier="VALUES")

    def _function(self, node: exp.Expr, reader: Reader) -> Opaque:
        call = node.this if isinstance(node, exp.Table | exp.Lateral) else node
        name = "unnest" if isinstance(call, exp.Unnest) else function_name(call)
        ordinality = call.args.get("offset") or node.args.get("ordinality")
        typed = node.args.get("alias") and node.args["alias"].find(exp.ColumnDef)
        if not name or (name not in functions.SET_RETURNING and not typed):
            raise NotUnderstoodError(f"the columns of {name or 'a function'} in FROM")
        alias = node.alias or call.alias or name
        columns = list(
            functions.SET_RETURNING.get(name) or [alias] * (len(call.expressions) if name == "unnest" else 1)
        )
        if typed:
            columns = node.alias_column_names
        if name not in functions.KNOWN and not name.endswith(("_to_record", "_to_recordset")):
            self.foreign_functions.add(name)
        if call is not node and call.alias:
            raise NotUnderstoodError(f"the alias of {name}")
        columns += [ordinality.name if isinstance(ordinality, exp.Identifier) else "ordinality"] if ordinality else []
        arguments = [reader.read(one) for one in call.expressions]
        return Opaque(fields=[Field(one) for one in columns], arguments=arguments, barrier=f"{name}()")

    def _brackets_after(self, position: int | None, keyword: TokenType | None = None) -> Span:
        """The inside of the first brackets from that position on, and after that keyword."""
        if position is None:
            raise NotUnderstoodError("the brackets around a subquery")
        start = depth = 0
        for token in self.query.tokens:
            if token.start < position:
                continue
            if keyword:
                keyword = None if token.token_type == keyword else keyword
            elif token.token_type == TokenType.L_PAREN:
                start, depth = start if depth else token.end + 1, depth + 1
            elif token.token_type == TokenType.R_PAREN and not (depth := depth - 1):
                return start, token.start
        raise NotUnderstoodError("the brackets around a subquery")


def _inner(sides: list[Item | Join], conditions: list[Expression]) -> Join:
    """One inner join, into which those among its sides are merged."""
    join = Join("inner", [], list(conditions))
    for side in sides:
        if isinstance(side, Join) and side.kind == "inner":
            join.sides += side.sides
            join.conditions += side.conditions
        else:
            join.sides.append(side)
    return join


def _merged(left: Expression, right: Expression, side: str) -> Expression:
    """The one column that USING makes of two."""
    assert left.term
    assert right.term
    types = {left.type, right.type} - {None}
    if side != "FULL" and (len(types) < 2 or types <= set(functions.INTEGERS)):
        return right if side == "RIGHT" else left
    pieces = ("COALESCE(", *left.term.pieces, ", ", *right.term.pieces, ")")
    type_name = left.type if left.type == right.type else None
    return Expression.of(Term(pieces, type=type_name, coalesced=left.term.coalesced + right.term.coalesced))
