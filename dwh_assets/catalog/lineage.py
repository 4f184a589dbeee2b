"""What the SELECTs of a project mean: their plans, the origins of each column, and which columns are personal."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage as traced_by_sqlglot
from sqlglot.schema import MappingSchema

from dwh_assets.analysis.functions import plain_type
from dwh_assets.analysis.lineage import Origin, lineage
from dwh_assets.analysis.plan import Input, NotUnderstoodError, Plan
from dwh_assets.analysis.query import Query, name_of, parse
from dwh_assets.analysis.resolve import resolve
from dwh_assets.catalog.header import Reference
from dwh_assets.catalog.table import STAMPS, SourceTable, Table, WarehouseTable

_UNKNOWN = exp.DataType.build("unknown")


class Lineage:
    """Each SELECT is analysed when it is first asked for."""

    def __init__(self, tables: Mapping[str, Table]) -> None:
        self._tables = tables
        self._plans: dict[Query, Plan | NotUnderstoodError] = {}

    def plan(self, query: Query) -> Plan:
        """The plan of a SELECT over the warehouse's tables. Raises NotUnderstoodError."""
        if query not in self._plans:
            tables = (self._tables.get(name) for name in query.tables)
            try:
                inputs = {
                    table.name: as_input(table)
                    for table in tables
                    if isinstance(table, WarehouseTable) and table.lists_columns
                }
                self._plans[query] = resolve(query, inputs)
            except NotUnderstoodError as error:
                self._plans[query] = error
        if isinstance(found := self._plans[query], NotUnderstoodError):
            raise NotUnderstoodError(*found.args)
        return found

    def origins(self, table: Table) -> dict[str, list[Origin]]:
        """By column. SQL that cannot be traced has no lineage, and loads all the same."""
        if not table.query or not table.inputs:
            return {}
        if isinstance(table, WarehouseTable):
            with suppress(NotUnderstoodError):
                return {name: sorted(found) for name, found in lineage(self.plan(table.query)).items()}
        return self._origins_in_any_dialect(table, table.query)

    def _origins_in_any_dialect(self, table: Table, query: Query) -> dict[str, list[Origin]]:
        columns: dict[str, dict[str, dict[str, exp.DataType]]] = {}
        for name in table.inputs:
            layer, short = name.split(".")
            columns.setdefault(layer, {})[short] = dict.fromkeys(self._tables[name].stored, _UNKNOWN)
        schema = MappingSchema(dict(columns), dialect=table.dialect, normalize=False)
        try:
            traced = traced_by_sqlglot(None, query.tree, schema=schema, dialect=table.dialect, trim_selects=False)
        except SqlglotError:
            return {}
        return {
            output: sorted(
                {
                    (name_of(leaf.expression), exp.to_column(leaf.name).name)
                    for leaf in node.walk()
                    if isinstance(leaf.expression, exp.Table) and name_of(leaf.expression) in table.inputs
                }
            )
            for output, node in traced.items()
        }

    def personal(self, table: Table) -> frozenset[str]:
        """The names to mask in all that is shown of a table, which includes what the SELECTs of its checks return."""
        queries = map(parse, table.check_queries.values()) if isinstance(table, WarehouseTable) else ()
        derived = (name for query in queries for name in self._derived(table, query, self._personal))
        return frozenset({*self._personal[table.name], *derived})

    @cached_property
    def _personal(self) -> dict[str, set[str]]:
        """A reference leads both ways, so the columns are spread until no table gains one."""
        found = {t.name: {n for n, c in t.header.columns.items() if c.personal} for t in self._tables.values()}
        size = 0
        while size != (size := sum(map(len, found.values()))):
            for table in self._tables.values():
                own = found[table.name]
                # A name that is personal upstream stays so, whatever the SELECT does.
                own.update(*(found[name] for name in table.reads))
                if table.query and table.inputs:
                    own.update(self._derived(table, table.query, found))
                for reference in table.references if isinstance(table, WarehouseTable) else ():
                    for child, parent in zip(reference.columns, self.referred(reference), strict=False):
                        if child in own or parent in found[reference.table]:
                            own.add(child)
                            found[reference.table].add(parent)
        return found

    def _derived(self, table: Table, query: Query, personal: Mapping[str, set[str]]) -> list[str]:
        """The outputs that a personal value can show in. If the SELECT is not understood, that is all of them."""
        if not any(query.may_read(column) for column in self._stored_among(query, personal)):
            return []
        if isinstance(table, WarehouseTable):
            with suppress(NotUnderstoodError):
                traced = lineage(self.plan(query), shown_only=True)
                return [name for name, found in traced.items() if any(c in personal[t] for t, c in found)]
        stored = (column for name in query.tables for column in self._tables[name].stored)
        return [*query.outputs, *((*table.header.columns, *stored) if query.tree.is_star else ())]

    def _stored_among(self, query: Query, personal: Mapping[str, set[str]]) -> Iterator[str]:
        return (column for name in query.tables for column in personal[name] if column in self._tables[name].stored)

    def referred(self, reference: Reference) -> tuple[str, ...]:
        """The parent's columns: those written out, else its surrogate key, else its key."""
        parent = self._tables[reference.table]
        surrogate_key = parent.surrogate_key if isinstance(parent, WarehouseTable) else None
        return reference.to or ((surrogate_key,) if surrogate_key else parent.key)


@cache
def as_input(table: WarehouseTable) -> Input:
    key = (*table.key, "valid_from") if table.on_delete == "keep_history" else table.key
    declared = table.header.columns if isinstance(table, SourceTable) else {}
    return Input(
        table.name,
        {name: plain_type(column.type) for name, column in table.stored.items()},
        hidden=frozenset(table.stored.keys() - table.header.columns.keys()),
        keys=(key, *([(table.surrogate_key,)] if table.surrogate_key else [])),
        marks_deleted=table.on_delete == "mark",
        unlogged=frozenset(STAMPS),
        source_types={name: plain_type(column.type) for name, column in declared.items()},
        indexes=tuple(index.columns for index in table.indexes if not index.coarse),
    )
