"""The statements that take the warehouse's schema to the table files."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeVar

from dwh_assets.catalog.table import Table, WarehouseTable
from dwh_assets.schema.drift import Difference
from dwh_assets.schema.layouts import Layout, call
from resources.postgres.dialect import Dialect
from resources.sql import literal, quote, relation

T = TypeVar("T", bound=Table)
IF_RENAMED = "If it was renamed"
DESTROYS = "DESTROYS DATA"
# Rows that are already there need a value in the loader's own columns.
_FIRST_VALUES = {"deleted_ind": "false", "valid_from": "load_dttm", "ended_by_delete": "false"}


@dataclass(frozen=True)
class Step:
    sql: str
    undo: str = ""
    destroys: str = ""
    note: str = ""

    def __str__(self) -> str:
        comments = [f"{DESTROYS}: {self.destroys}."] * bool(self.destroys) + [self.note] * bool(self.note)
        return "".join(f"{commented(comment)}\n" for comment in comments) + self.sql


def commented(text: str) -> str:
    return "\n".join(f"-- {line}" for line in text.splitlines())


def statements(differences: Sequence[Difference]) -> Iterator[str]:
    return map(str, steps(differences))


def missing_layers(differences: Sequence[Difference]) -> list[str]:
    """Returns the layers in which a table is missing, so that their schema or database may be missing too."""
    return list(dict.fromkeys(d.table.layer for d in differences if d.column is None and d.actual is None))


def by_table(differences: Sequence[Difference], kind: type[T]) -> Iterator[tuple[T, list[Difference]]]:
    return ((table, list(own)) for table, own in groupby(differences, lambda d: d.table) if isinstance(table, kind))


def steps(differences: Sequence[Difference], altered_by_hand: Collection[str] = ()) -> Iterator[Step]:
    for layer in missing_layers(differences):
        yield Step(f"CREATE SCHEMA IF NOT EXISTS {quote(layer)};")
    for table, own in by_table(differences, WarehouseTable):
        columns = {difference.column: difference for difference in own if difference.column is not None}
        for step in _alter(table, columns) if columns else [_create(table)]:
            is_repair = table.name in altered_by_hand and step.undo and not step.destroys
            yield _where_missing(step) if is_repair else step


def with_layouts(
    found: Sequence[Step],
    differences: Sequence[Difference],
    tables: Sequence[WarehouseTable],
    had: Mapping[str, Layout],
) -> Iterator[Step]:
    """Yields the steps, and around them those that change the tables' storage and distribution on Greenplum."""
    # Greenplum refuses to retype a column by which a table is distributed.
    loosened = {
        d.name for d in differences if d.declared and d.actual and d.name in had and had[d.name].is_spread_by(d.column)
    }
    for name in sorted(loosened):
        yield Step(f"{call('distribute', name, [])};", f"{call('distribute', name, had[name].distribution)};")
    yield from found
    created = {difference.name for difference in differences if difference.column is None}
    for table in (table for table in tables if table.name in had and table.name not in created):
        name, old, new = table.name, had[table.name], Layout.declared(table)
        if old.storage != new.storage:
            yield Step(
                f"{call('store', name, new.storage, new.distribution)};",
                f"{call('store', name, old.storage, old.distribution)};",
                note="On Greenplum 6 a copy replaces the table. That needs --allow-data-loss, and its grants again.",
            )
        elif old != new or name in loosened:
            undo = call("distribute", name, [] if name in loosened else old.distribution)
            yield Step(f"{call('distribute', name, new.distribution)};", f"{undo};")


def drop_table(name: str) -> Step:
    return Step(
        f"DROP TABLE IF EXISTS {relation(name)};",
        f"Restore {name} from a backup.",
        f"the table {name}, which has no table file",
    )


def column_definition(table: WarehouseTable, name: str) -> str:
    return f"{quote(name)} {_type(table, name)}"


def _type(table: WarehouseTable, name: str) -> str:
    joined = {*table.key, *(c for one in table.references for c in one.columns), *(i[0] for i in table.header.indexes)}
    type_name = table.stored[name].type
    # Keys compare byte by byte, which is several times faster and does not change with the system's locales.
    return type_name + (' COLLATE "C"' if type_name == "text" and name in joined else "")


def create_table(table: WarehouseTable, dialect: Dialect | None = None) -> str:
    """Returns the statement for that engine or, as a migration has it, for any."""
    columns = ",\n".join(f"    {column_definition(table, name)}" for name in table.stored)
    layout = table.storage, table.distribution
    storage = dialect.storage(*layout) if dialect else call("storage", *layout)
    return f"CREATE TABLE {table.relation} (\n{columns}\n) {storage};"


def _create(table: WarehouseTable) -> Step:
    return Step(create_table(table), f"DROP TABLE {table.relation};")


def _alter(table: WarehouseTable, columns: dict[str, Difference]) -> Iterator[Step]:
    alter = f"ALTER TABLE {table.relation}"
    added = [name for name, difference in columns.items() if difference.actual is None]
    dropped = [name for name, difference in columns.items() if difference.declared is None]
    for name in added:
        yield Step(f"{alter} ADD COLUMN {column_definition(table, name)};", f"{alter} DROP COLUMN {quote(name)};")
    yield from _carry_over(table, added, dropped)
    for name, difference in columns.items():
        column, old, new = quote(name), difference.actual, difference.declared
        if old and new:
            # Whatever the file says now, the column may still be in an index.
            yield Step(f"{call('unindex', table.name)};")
            yield Step(
                f"{alter} ALTER COLUMN {column} TYPE {_type(table, name)} USING {column}::{table.stored[name].type};",
                f"{alter} ALTER COLUMN {column} TYPE {old} USING {column}::{old};",
                difference.loss,
            )
    for name in dropped:
        old = columns[name].actual
        alike = [other for other in added if columns[other].declared == old and other not in table.added]
        rename = IF_RENAMED + ", replace the DROP and the ADD by: {} RENAME COLUMN {} TO {};"
        yield Step(
            f"{alter} DROP COLUMN IF EXISTS {quote(name)};",
            f"{alter} ADD COLUMN {quote(name)} {old}; then restore its values from a backup.",
            columns[name].loss,
            rename.format(alter, quote(name), quote(alike[0])) if alike else "",
        )


def _carry_over(table: WarehouseTable, added: Collection[str], dropped: Collection[str]) -> Iterator[Step]:
    """Yields the steps that convert the existing rows of a table whose `on_delete` has changed."""
    if values := [
        f"{name} = {value}" for name, value in _FIRST_VALUES.items() if name in added and name in table.added
    ]:
        yield Step(f"UPDATE {table.relation} SET {', '.join(values)};")
    if "ended_by_delete" in dropped:
        yield Step(f"DELETE FROM {table.relation} WHERE valid_to IS NOT NULL;", destroys=f"the history of {table.name}")
    elif "deleted_ind" in dropped and table.on_delete == "keep_history":
        yield Step(f"UPDATE {table.relation} SET valid_to = now(), ended_by_delete = true WHERE deleted_ind;")
    elif "deleted_ind" in dropped:
        yield Step(f"DELETE FROM {table.relation} WHERE deleted_ind;", destroys=f"the deleted rows of {table.name}")


def _where_missing(step: Step) -> Step:
    """Makes a step do nothing where its table or column exists. Greenplum 6 has no ADD COLUMN IF NOT EXISTS."""
    if step.sql.startswith("CREATE TABLE"):
        sql = step.sql.replace("CREATE TABLE", "CREATE TABLE IF NOT EXISTS", 1)
    else:
        sql = "DO " + literal(f"BEGIN {step.sql} EXCEPTION WHEN duplicate_column THEN NULL; END") + ";"
    return replace(step, sql=sql, undo="", note="Repairs a change that other environments may lack.")
