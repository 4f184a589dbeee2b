"""Given and expected rows for one table's SELECT, run in temporary tables on the warehouse's engine."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.header import Strict
from dwh_assets.catalog.reader import explain, read_yaml
from dwh_assets.catalog.table import SelectTable, WarehouseTable
from dwh_assets.loading.description import described
from dwh_assets.loading.scope import EVERYTHING
from dwh_assets.loading.selector import Selector
from dwh_assets.project import Project
from dwh_assets.schema.draft import column_definition
from resources.errors import DwhError, UsageError
from resources.postgres.session import Session, StatementError
from resources.sql import listed, literal, quote

FOLDER = "tests/tables"
_ROWS_SHOWN = 10
# A given row is live unless it says otherwise.
_UNLESS_GIVEN = {"deleted_ind": "false", "ended_by_delete": "false"}

Row = dict[str, str | None]


class Case(Strict):
    given: dict[str, list[Row]] = {}  # noqa: RUF012
    expect: list[Row]


@dataclass(frozen=True)
class TableTest:
    table: SelectTable
    name: str
    case: Case

    def __str__(self) -> str:
        return f"{self.table.name}: {self.name}"


class _RowLoader(yaml.CBaseLoader):
    """Every value is text for the database to cast, so 0012 and NO stay as written. Only a bare null is NULL."""

    def construct_scalar(self, node: Any) -> Any:
        return None if not node.style and node.value in ("", "~", "null", "Null", "NULL") else node.value


def read_tests(project_folder: Path, catalog: Catalog) -> list[TableTest]:
    """Reads the project's tests. A test file's path names its table, as a table file's does."""
    tests: list[TableTest] = []
    folder = project_folder / FOLDER
    for path in sorted(folder.rglob("[!.]*.y*ml")):
        try:
            table = catalog[catalog.named(f"{path.relative_to(folder).parts[0]}.{path.stem}")]
            if not isinstance(table, SelectTable):
                raise ValueError(
                    f"only a table that Greenplum computes from other tables can be tested, not {table.name}"
                )
            tests += _read_file(path, table, catalog)
        except (ValueError, UsageError) as error:
            cause = _explain(error) if isinstance(error, ValidationError) else str(error)
            raise UsageError(f"{path.relative_to(project_folder)}: {cause}{'.' * (cause[-1] not in '.?')}") from None
    return tests


def _explain(error: ValidationError) -> str:
    nested = any(found["type"] == "string_type" for found in error.errors())
    hint = "; quote an array or a JSON value, as in '{1,2}'" * nested
    return explain(error, list(Case.model_fields)).replace("header key", "key").replace("the header", "it") + hint


def _read_file(path: Path, table: SelectTable, catalog: Catalog) -> Iterator[TableTest]:
    text = path.read_text(encoding="utf-8-sig")
    if not isinstance(read_yaml(text), dict):
        raise ValueError("write each test as its name, with `given` and `expect` under it")
    for name, case in TypeAdapter(dict[str, Case]).validate_python(yaml.load(text, _RowLoader)).items():
        for other, rows in case.given.items():
            if other not in table.inputs:
                raise ValueError(f"{name}: the SELECT does not read {other}")
            _require_columns(name, rows, other, catalog[other].stored)
        _require_columns(name, case.expect, f"the SELECT of {table.name}", table.staged)
        yield TableTest(table, name, case)


def _require_columns(test: str, rows: Sequence[Row], owner: str, known: Collection[str]) -> None:
    if unknown := [name for row in rows for name in row if name not in known]:
        raise ValueError(f"{test}: {owner} has no column {unknown[0]}; it has {', '.join(known)}")


def run_test(project: Project, test: TableTest) -> list[str]:
    """Returns a line for each problem, so none if the test passes. It needs no migration and leaves no table."""
    case, stand_ins = test.case, {name: f"given_{n}" for n, name in enumerate(test.table.inputs)}
    with project.engines.warehouse.session() as session:
        catalog = described(project.catalog, session)
        table = catalog.get(test.table.name, SelectTable)
        shown = [name for name in table.staged if name not in table.own_columns]
        compared = [name for name in shown if any(name in row for row in case.expect)] or shown
        try:
            session.configure(catalog.engine_settings(table))
            for name, scratch in stand_ins.items():
                _fill(session, scratch, catalog.get(name, WarehouseTable), case.given.get(name, []), f"given {name}")
            _fill(session, "expected", table, case.expect, "expect")
            select = Selector(catalog, table, stand_ins=stand_ins).within(table.query, EVERYTHING)
            # The whole result is stored, so that a column which the test leaves out is still computed and cast.
            session.scratch("actual", select)
        except DwhError as error:
            return [f"the SELECT failed: {error.cause}" if isinstance(error, StatementError) else str(error)]
        actual, expected = (_read(session, rows, table, compared) for rows in ("actual", "expected"))
    return [*_show("missing", expected - actual, compared), *_show("unexpected", actual - expected, compared)]


def _fill(session: Session, scratch: str, table: WarehouseTable, rows: Sequence[Row], where: str) -> None:
    columns = ", ".join(column_definition(table, name) for name in table.stored)
    defaults = {name: value for name, value in _UNLESS_GIVEN.items() if name in table.added}
    values = (
        ", ".join("NULL" if (value := (defaults | row).get(name)) is None else literal(value) for name in table.stored)
        for row in rows
    )
    try:
        session.execute(f"CREATE TEMP TABLE {scratch} ({columns}) {session.dialect.storage('heap')}")
        if rows:
            session.execute(f"INSERT INTO {scratch} ({listed(table.stored)}) VALUES ({'), ('.join(values)})")
    except StatementError as error:
        raise DwhError(f"{where}: {error.cause}") from None


def _read(session: Session, rows: str, table: SelectTable, columns: Sequence[str]) -> Counter[tuple[object, ...]]:
    """Numbers are compared by value, and all else as the server prints it."""
    exact = {"numeric": "", "decimal": "", "json": "::jsonb::text"}
    values = ", ".join(quote(name) + exact.get(table.staged[name].type, "::text") for name in columns)
    return Counter(session.rows(f"SELECT {values} FROM {rows}"))


def _show(problem: str, rows: Counter[tuple[object, ...]], columns: Sequence[str]) -> Iterator[str]:
    def written(value: object) -> str:
        if value is None or isinstance(value, Decimal):
            return "null" if value is None else str(value)
        return repr(value) if value in ("", "null") else str(value)

    for row in sorted(rows.elements(), key=str)[:_ROWS_SHOWN]:
        yield f"{problem}: {{{', '.join(f'{name}: {written(v)}' for name, v in zip(columns, row, strict=True))}}}"
    if rows.total() > _ROWS_SHOWN:
        yield f"... and {rows.total() - _ROWS_SHOWN:,} more {problem} rows"
