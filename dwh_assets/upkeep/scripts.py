"""One-off scripts from sql/manual/: each runs once in a warehouse, in one transaction with its record."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints, ValidationError

from asset_checks.check import Finding
from asset_checks.run import run_checks, scan
from asset_checks.subject import Subject
from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.header import Strict
from dwh_assets.catalog.reader import explain, read_yaml
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.outputs.warehouse.subject import subject_of
from dwh_assets.loading.outputs.warehouse.writer import Candidate
from dwh_assets.loading.run.turn import Turn, take_turn
from dwh_assets.loading.selector import Selector
from dwh_assets.loading.state import scripts as on_record
from dwh_assets.loading.state.ledger import bookkeeping
from dwh_assets.loading.wording import abridged, describe, masked
from dwh_assets.project import Project
from dwh_assets.schema.effects import effects_of
from dwh_assets.schema.irreplaceable import data_lost
from dwh_assets.upkeep.migrate import rebuild_changed
from resources.errors import DwhError, UsageError
from resources.postgres.session import Session
from resources.postgres.sql_file import execute_file
from resources.sql import NO_DAY, listed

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


@dataclass(frozen=True)
class _Fault:
    """A check that one day of a table fails."""

    table: WarehouseTable
    subject: Subject
    finding: Finding

    @property
    def place(self) -> tuple[str, str, date]:
        return self.table.name, self.finding.check.name, self.finding.day

    def offenders(self, session: Session) -> Counter[tuple[str]]:
        """Returns a hash for each row that fails it now: of the row's key if the check gives that, else of it all."""
        finding, key = self.finding, self.table.key
        if not (bad_rows := finding.check.bad_rows(self.subject)):
            return Counter()
        row = f"ROW(_problem, {listed(key)})" if finding.sample and finding.sample[0].keys() >= set(key) else "bad"
        return Counter(session.query(f"SELECT md5({row}::text) FROM ({bad_rows}) AS bad WHERE _day = '{finding.day}'"))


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


def run_script(project: Project, script: Script, allow_data_loss: bool = False) -> list[str]:
    """Returns the project's tables that the script wrote to. The next sync rebuilds those, and their dependants."""
    with take_turn(project.catalog, project.engines) as turn, turn.engines.warehouse.session() as session:
        _refuse_a_second_run(turn, script)
        run = partial(_execute, session, turn, script)
        # A trial shows which tables to look at before the real run.
        with session.savepoint():
            trial = effects_of(session, run)
            session.undo()
        tables = [
            table for table in turn.catalog.of_kind(WarehouseTable) if table.name in trial.changed and table.is_stored
        ]
        for table in tables:
            if trial.reshapes(table.name):
                raise UsageError(f"{script.name} alters the table {table.name}, and is undone. Write a migration.")
        # A row that failed a check already, such as an accepted one, is not held against the script.
        known = {fault.place: fault.offenders(session) for fault in _faults(session, turn, tables)}
        with data_lost(session, turn.catalog, trial, may_erase=True) as destroyed:
            effects = effects_of(session, run)
        if new := [
            describe(fault.table, masked(fault.finding, turn.catalog.personal(fault.table)))
            for fault in _faults(session, turn, tables)
            if fault.place not in known or fault.offenders(session) - known[fault.place]
        ]:
            raise DwhError(
                "\n".join([f"{script.name} is undone, because its result fails checks:", *abridged(new, command=None)])
            )
        if destroyed and not allow_data_loss:
            raise UsageError(
                f"{script.name} would destroy data, and is undone: it {'; it '.join(destroyed)}. "
                "If that is meant, run it with --allow-data-loss."
            )
        touched = sorted(table.name for table in tables)
        with bookkeeping(session):
            rebuild_changed(session, effects)
            on_record.write(session, script.name, script.checksum, script.header.model_dump().values(), touched)
    return touched


def _execute(session: Session, turn: Turn, script: Script) -> None:
    try:
        execute_file(turn.engines.warehouse, session, script.statements)
    except DwhError as error:
        raise DwhError(f"{script.name} failed, and changed nothing: {error}.") from None


def _faults(session: Session, turn: Turn, tables: Iterable[WarehouseTable]) -> Iterator[_Fault]:
    """Yields what a load would not publish. Checks between layers are left out: a script's rows are meant to differ."""
    for table in tables:
        checks = [
            check
            for check in checks_of(table, turn.catalog)
            if check.category != "between layers" and check.on_failure != "warn" and not check.loads_only
        ]
        subject = subject_of(Selector(turn.catalog, table), Candidate(table.live_rows, table.live_rows))
        subject = replace(subject, days=frozenset([*turn.ledger.days(table.name), *([] if table.day else [NO_DAY])]))
        subject, doubtful = scan(session, checks, subject)
        yield from (_Fault(table, subject, finding) for finding in run_checks(session, doubtful, subject))


def _refuse_a_second_run(turn: Turn, script: Script) -> None:
    """A script that was only renamed, or only edited, counts as the same script."""
    for name, run_by, run_at in on_record.earlier_runs(turn.ledger, script.name, script.checksum):
        raise UsageError(
            f"{script.name} has already run in this warehouse{f' as {name}' * (name != script.name)}, "
            f"on {run_at:%Y-%m-%d at %H:%M} by {run_by}. To do more, write a new script."
        )
