"""Fills in what a computed table's header leaves out: its columns and its key from the SELECT, then their types."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from dwh_assets.analysis import ties
from dwh_assets.analysis.copies import originals
from dwh_assets.analysis.expressions import distinct_names, name_of_output
from dwh_assets.analysis.functions import INTEGERS, UNKNOWN, plain_type
from dwh_assets.analysis.keys import inferred_key
from dwh_assets.analysis.plan import NotUnderstoodError, Plan
from dwh_assets.analysis.query import parse
from dwh_assets.analysis.terms import Field
from dwh_assets.catalog.header import SelectColumn
from dwh_assets.catalog.lineage import Lineage
from dwh_assets.catalog.table import SelectTable, Table


def leaves_out_something(table: Table) -> bool:
    if not isinstance(table, SelectTable) or table.query is None:
        return False
    columns, tree = table.header.columns, table.query.tree
    named = {*filter(None, [table.surrogate_key]), *distinct_names(map(name_of_output, tree.selects))}
    return not table.header.key or tree.is_star or any(name not in columns or not columns[name].type for name in named)


def without_ties(table: SelectTable, lineage: Lineage) -> SelectTable:
    with suppress(NotUnderstoodError):
        if ties.WORDS & table.query.words:
            return replace(table, query=parse(ties.with_ties_broken(lineage.plan(table.query))))
    return table


def completed(table: SelectTable, lineage: Lineage) -> SelectTable:
    """The table with all its columns. Their types are a guess until `with_types`. Raises ValueError with the cause."""
    header, tree, docs = table.header, table.query.tree, dict[str, str]()
    names, guessed, key = distinct_names(map(name_of_output, tree.selects)), {}, header.key
    try:
        plan = lineage.plan(table.query)
        names, key = list(plan.outputs), key or inferred_key(plan)
        docs = {name: _doc(plan, one, lineage) for name, one in plan.outputs.items()}
        guessed = {name: one.source_type or one.type for name, one in plan.outputs.items()}
    except NotUnderstoodError as error:
        if tree.is_star:
            raise ValueError(f"name the SELECT's columns: * cannot be expanded because of {error}") from None
    if missing := [name for name in header.columns if name not in (*names, table.surrogate_key)]:
        raise ValueError(f"the SELECT does not return the column {missing[0]}")
    if table.surrogate_key in names:
        raise ValueError(
            f"the SELECT returns {table.surrogate_key}, which is the surrogate key that the warehouse fills"
        )
    columns = {name: header.columns.get(name, SelectColumn()) for name in filter(None, [table.surrogate_key, *names])}
    columns |= {
        name: columns[name].model_copy(update={"doc": doc}) for name, doc in docs.items() if not columns[name].doc
    }
    if not header.key and not all(_keeps_apart(guessed.get(name), columns[name].type) for name in key):
        key = ()
    inferred = tuple(name for name in names if not columns[name].type)
    types = {name: guessed.get(name) or UNKNOWN for name in inferred}
    if table.surrogate_key:
        types[table.surrogate_key] = columns[table.surrogate_key].type or "bigint"
    table = replace(table, header=header.model_copy(update={"columns": columns}), inferred_key=key, inferred=inferred)
    # Of its file and its columns' names, so that it is the same with and without a connection.
    return replace(_typed(table, types), fixed_version=table.version)


def with_types(table: SelectTable, lineage: Lineage, describe: Callable[[], Mapping[str, str]]) -> SelectTable:
    """`describe` gives the types of the SELECT. A value that is stored as text and passed on gets its declared type."""
    types = dict(describe())
    with suppress(NotUnderstoodError):
        types |= {name: one.source_type for name, one in lineage.plan(table.query).outputs.items() if one.source_type}
    if unstorable := [name for name in table.inferred if types[name].startswith("record")]:
        raise ValueError(f"the column {unstorable[0]} is an anonymous row, which no table can hold; use to_jsonb")
    return _typed(table, {name: "text" if types[name] == UNKNOWN else types[name] for name in table.inferred})


def _doc(plan: Plan, one: Field, lineage: Lineage) -> str:
    """A plain copy of one column has that column's documentation."""
    copied = [lineage.tables[scan.table.name].stored[own.name] for scan, own in originals(plan.root, [one])]
    return copied[0].doc if len(copied) == 1 else ""


def _keeps_apart(own: str | None, declared: str) -> bool:
    """Whether different values stay different in the declared type."""
    return plain_type(declared) in ("", "text", own) or (own in INTEGERS and plain_type(declared) in INTEGERS)


def _typed(table: SelectTable, types: Mapping[str, str]) -> SelectTable:
    columns = table.header.columns
    typed = columns | {name: columns[name].model_copy(update={"type": kind}) for name, kind in types.items()}
    return replace(table, header=table.header.model_copy(update={"columns": typed}))
