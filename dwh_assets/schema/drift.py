"""Where the warehouse's tables differ from their table files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dwh_assets.catalog.table import Table, WarehouseTable
from dwh_assets.schema.shapes import keeps_every_value, shapes
from resources.errors import UsageError
from resources.postgres.session import Session, StatementError
from resources.sql import literal, quote, relation


@dataclass(frozen=True)
class Difference:
    """One way in which a database object, on either engine, differs from its table file.

    With a column, `declared` and `actual` are its types, and None on the side that lacks it. Without one, the object
    is missing, or they are its engine and keys in ClickHouse.
    """

    table: Table
    # The database object. In ClickHouse, one table file stands for several.
    name: str
    column: str | None = None
    declared: str | None = None
    actual: str | None = None

    @property
    def loss(self) -> str:
        """Says what making the column match its table file would destroy. It is empty if nothing is."""
        where, old, new = f"{self.name}.{self.column}", self.actual, self.declared
        if not old or (new and keeps_every_value(old, new)):
            return ""
        return f"what {new} cannot hold of {where}, now {old}" if new else f"the column {where}"

    def __str__(self) -> str:
        what = f"the column {self.name}.{self.column}" if self.column else f"the table {self.name}"
        if self.actual is None:
            return f"{what} is missing"
        if self.declared is None:
            return f"{what} is not in its table file"
        return f"{what} is {self.actual}, and its table file says {self.declared}"


def compare(table: Table, name: str, declared: Mapping[str, str], actual: Mapping[str, str] | None) -> list[Difference]:
    """Compares the column types of one database object. `actual` is None if the object is missing."""
    if actual is None:
        return [Difference(table, name)]
    sides = {column: (declared.get(column), actual.get(column)) for column in {**declared, **actual}}
    return [Difference(table, name, column, *types) for column, types in sides.items() if types[0] != types[1]]


def differences(session: Session, tables: Sequence[WarehouseTable]) -> Iterator[Difference]:
    tables = [table for table in tables if table.is_stored]
    spelled = _spellings(session, tables)
    layers = literal("{" + ",".join(sorted({quote(table.layer) for table in tables})) + "}")
    actual = {shape.name: shape.types for shape in shapes(session, f"n.nspname = ANY({layers}::text[])").values()}
    for table in tables:
        declared = {name: spelled[column.type] for name, column in table.stored.items()}
        yield from compare(table, table.name, declared, actual.get(table.name))


def columns_of(session: Session, name: str) -> dict[str, str]:
    """Returns the types of a table's columns as they are now, and nothing if the table is missing."""
    found = shapes(session, f"c.oid = to_regclass({literal(relation(name))})")
    return next((shape.types for shape in found.values()), {})


def refuse_drift(what: str, drift: Sequence[object]) -> None:
    if drift:
        raise UsageError(
            f"{what} differs from the table files: {'; '.join(map(str, drift[:5]))}{'; ...' * (len(drift) > 5)}. "
            "Run dwh migrate --draft NAME, read the draft, and run dwh migrate."
        )


def refuse_misread_money(session: Session, tables: Sequence[WarehouseTable]) -> None:
    columns = [f"{t.name}.{name}" for t in tables for name, c in t.stored.items() if c.type.startswith("money")]
    if columns and (probe := session.dialect.misreads_money()) and session.value(probe):
        raise UsageError(
            f"{columns[0]} is of the type money, which the warehouse's segments would read in a locale of their own. "
            "Have the database's owner run: ALTER DATABASE NAME SET lc_monetary = 'C'"
        )


def _spellings(session: Session, tables: Sequence[WarehouseTable]) -> dict[str, str]:
    """Returns each declared type as the server spells it."""
    users = {column.type: (table, name) for table in tables for name, column in table.stored.items()}
    for type_name, (table, column) in users.items():
        try:
            session.execute(f"SELECT NULL::{type_name}")
        except StatementError as error:
            if not error.code.startswith(("42", "22", "3F")):
                raise
            raise UsageError(f"{table.name}: the column {column} has a bad type: {error.cause}.") from None
    with session.savepoint():
        columns = "".join(f", NULL::{type_name} AS c{n}" for n, type_name in enumerate(users))
        session.scratch("spellings", f"SELECT 0 AS first{columns}")
        [found] = shapes(session, "c.oid = 'pg_temp.spellings'::regclass").values()
        session.undo()
    return {type_name: found.types[f"c{n}"] for n, type_name in enumerate(users)}
