"""One-off scripts from sql/manual/: each runs once in a warehouse, in one transaction with its record."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints, ValidationError

from asset_checks.check import Finding
from asset_checks.run import run_checks, scan
from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.header import Strict
from dwh_assets.catalog.reader import explain, read_yaml
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.outputs.warehouse.subject import subject_of
from dwh_assets.loading.outputs.warehouse.writer import Candidate
from dwh_assets.loading.run.turn import Turn, take_turn
from dwh_assets.loading.selector import Selector
from dwh_assets.loading.state import scripts as on_record
from dwh_assets.loading.state.change_log import Change, read_upto, record_publish
from dwh_assets.loading.state.ledger import Day, bookkeeping, write_days, write_table
from dwh_assets.loading.wording import abridged, describe, masked
from dwh_assets.project import Project
from dwh_assets.schema.effects import execute_whole, written
from dwh_assets.schema.shapes import shapes
from resources.errors import DwhError, UsageError
from resources.postgres.session import Session
from resources.sql import NO_DAY, day_of

_FILE = re.compile(r"\s*/\*(?P<header>.*?)\*/(?P<statements>.*)", re.DOTALL)
Filled = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class ScriptHeader(Strict):
    author: Filled
    date: date
    ticket: Filled
    purpose: Filled


@dataclass(frozen=True)
class Script:
    name: str
    header: ScriptHeader
    statements: str
    checksum: str


def read_script(path: Path, sql_folder: Path) -> Script:
    folder = (sql_folder / "manual").resolve()
    if not path.resolve().is_relative_to(folder):
        raise UsageError(f"{path} is not in the project's sql/manual/. Move it there, to keep it with the code.")
    if not path.is_file():
        raise UsageError(f"There is no file {path}.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        parts = _FILE.match(text)
        if not parts or not isinstance(declared := read_yaml(parts["header"]), dict):
            raise ValueError("a script starts with a YAML header between /* and */: author, date, ticket and purpose")
        if not parts["statements"].strip():
            raise ValueError("there is no statement after the header")
        header = ScriptHeader.model_validate(declared)
    except ValidationError as error:
        raise UsageError(f"{path}: {explain(error, list(ScriptHeader.model_fields))}.") from None
    except ValueError as error:
        raise UsageError(f"{path}: {error}.") from None
    checksum = hashlib.sha256(text.encode()).hexdigest()
    return Script(path.resolve().relative_to(folder).as_posix(), header, parts["statements"], checksum)


def run_script(project: Project, script: Script) -> list[str]:
    """Returns the tables that it wrote to."""
    with take_turn(project.catalog, project.engines) as turn, turn.engines.warehouse.session() as session:
        _refuse_a_second_run(turn, script)
        touched = _execute_checked(session, turn, script)
        counts = {name: _rows_by_day(session, turn.catalog.get(name, WarehouseTable)) for name in touched}
        with bookkeeping(session):
            for name in touched:
                _publish(session, turn, name, counts[name])
            on_record.write(session, script.name, script.checksum, script.header.model_dump().values(), touched)
    return touched


def _execute_checked(session: Session, turn: Turn, script: Script) -> list[str]:
    """A fault that the tables had already, such as an accepted one, is not held against the script."""
    with session.savepoint():
        touched = _execute(session, turn, script)
        if not _faults(session, turn, touched):
            return touched
        session.undo()
    before = {place: fault.rows for place, fault in _faults(session, turn, touched).items()}
    touched = _execute(session, turn, script)
    after = _faults(session, turn, touched)
    if new := [describe(turn.catalog[place[0]], f) for place, f in after.items() if f.rows > before.get(place, -1)]:
        raise DwhError("\n".join([f"{script.name} is undone, because its result fails checks:", *abridged(new)]))
    return touched


def _execute(session: Session, turn: Turn, script: Script) -> list[str]:
    names = {table.name for table in turn.catalog.of_kind(WarehouseTable)}
    before = {oid: shape for oid, shape in shapes(session).items() if shape.name in names}
    try:
        execute_whole(session, script.statements)
    except DwhError as error:
        raise DwhError(f"{script.name} failed, and changed nothing: {error}.") from None
    after = shapes(session)
    if reshaped := [shape.name for oid, shape in before.items() if after.get(oid) != shape]:
        raise UsageError(f"{script.name} alters the table {reshaped[0]}, and is undone. Write a migration for that.")
    return sorted(before[oid].name for oid in written(session, before))


def _faults(session: Session, turn: Turn, names: Iterable[str]) -> dict[tuple[str, str, date], Finding]:
    """By table, check and day, what a load would not publish. A script's rows are meant to differ from their inputs."""
    faults, catalog = {}, turn.catalog
    for table in (catalog.get(name, WarehouseTable) for name in names):
        checks = [c for c in checks_of(table, catalog) if c.category != "between layers" and c.on_failure != "warn"]
        subject = subject_of(Selector(catalog, table), Candidate(table.live_rows, table.live_rows))
        subject = replace(subject, days=frozenset([*turn.ledger.days(table.name), *([] if table.day else [NO_DAY])]))
        subject, doubtful = scan(session, [check for check in checks if not check.loads_only], subject)
        for fault in run_checks(session, doubtful, subject):
            faults[table.name, fault.check.name, fault.day] = masked(fault, catalog.personal(table))
    return faults


def _refuse_a_second_run(turn: Turn, script: Script) -> None:
    """Neither a new name nor an edit makes it another script."""
    for name, run_by, run_at in on_record.earlier_runs(turn.ledger, script.name, script.checksum):
        raise UsageError(
            f"{script.name} has already run in this warehouse{f' as {name}' * (name != script.name)}, "
            f"on {run_at:%Y-%m-%d at %H:%M} by {run_by}. To do more, write a new script."
        )


def _rows_by_day(session: Session, table: WarehouseTable) -> dict[date, int]:
    return dict(session.rows(f"SELECT {day_of(table.day, 't')}, count(*) FROM {table.live_rows} AS t GROUP BY 1"))


def _publish(session: Session, turn: Turn, name: str, counts: dict[date, int]) -> None:
    """Which rows changed is unknown, so the dependants recompute themselves whole."""
    record, known = turn.ledger.table(name), turn.ledger.days(name)
    if record.version is None:
        return
    days = {day: replace(known.get(day, Day()), rows=counts.get(day, 0)) for day in {*known, *counts}}
    change = Change(days=dict.fromkeys(days, 0), bulk=True)
    record_publish(session, name, record.seq + 1, change, read_upto(turn.ledger, turn.catalog, name))
    write_days(session, name, days)
    write_table(session, name, replace(record, seq=record.seq + 1))
