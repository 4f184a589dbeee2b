"""Numbered DDL files, applied once each and in order."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jinja2

from dwh_assets.schema.consent import Consent
from dwh_assets.schema.effects import execute_whole, has_rows, row_counts, written
from dwh_assets.schema.shapes import Shape, losses, shapes
from resources.errors import DwhError, UsageError
from resources.greenplum.layouts import distribute, store, unindex
from resources.postgres.session import Session
from resources.sql import TEMPLATES, Statements
from resources.warehouse import lock_until_close

SQL = Statements(__file__)
BOOKKEEPING = Path(__file__).with_name("bookkeeping")
CALL = re.compile(r"\{\{\s*(?P<function>storage|store|distribute|unindex)\((?P<arguments>.*?)\)\s*\}\}")


@dataclass(frozen=True)
class Migration:
    path: Path
    text: str

    @property
    def series(self) -> str:
        return self.path.parent.name

    @property
    def number(self) -> int:
        return int(self.path.name.partition("_")[0])

    @property
    def checksum(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    def __str__(self) -> str:
        return f"{self.series}/{self.path.name}"


def read_series(folder: Path) -> list[Migration]:
    by_number: dict[int, Migration] = {}
    for path in sorted(folder.glob("*.sql")):
        if not re.fullmatch(r"\d+_.+", path.stem):
            raise UsageError(f"Migration {folder.name}/{path.name} needs a number, as in 0002_add_city.sql.")
        try:
            # Read as text, so that a checkout with other line ends has the same checksum.
            migration = Migration(path, path.read_text(encoding="utf-8-sig"))
        except UnicodeError:
            raise UsageError(f"Migration {folder.name}/{path.name} is not UTF-8. Save it as that.") from None
        if migration.number in by_number:
            raise UsageError(f"Migrations {by_number[migration.number]} and {migration} have the same number.")
        by_number[migration.number] = migration
    return [by_number[number] for number in sorted(by_number)]


def pending(folder: Path, applied: Mapping[int, tuple[str, str]]) -> list[Migration]:
    """Those still to apply. `applied` gives the file name and checksum of the others, by number."""
    migrations = {migration.number: migration for migration in read_series(folder)}
    for number, (name, checksum) in applied.items():
        if number not in migrations:
            raise UsageError(
                f"The database has migration {folder.name}/{name}, and this code does not. Update the code."
            )
        if migrations[number].checksum != checksum:
            raise UsageError(
                f"Migration {migrations[number]} was edited after it was applied. Restore it, and write a new one."
            )
    waiting = [migration for number, migration in migrations.items() if number not in applied]
    if waiting and waiting[0].number < max(applied, default=0):
        raise UsageError(f"Migration {waiting[0]} is numbered before one that is applied. Give it the next number.")
    return waiting


def pending_in_warehouse(session: Session, sql_folder: Path) -> list[Migration]:
    applied = []
    if session.exists("meta.migrations"):
        applied = session.rows("SELECT series, number, name, checksum FROM meta.migrations")
    return [
        migration
        for folder in (BOOKKEEPING, sql_folder / "migrations/greenplum")
        for migration in pending(folder, {n: (name, sha) for series, n, name, sha in applied if series == folder.name})
    ]


def migrate_warehouse(session: Session, sql_folder: Path, consent: Consent) -> Iterator[Migration]:
    """Applies each in a transaction of its own, when no load is running."""
    lock_until_close(session, "turn")
    _open_record(session)
    for migration in pending_in_warehouse(session, sql_folder):
        before = shapes(session)
        _execute_judged(session, migration, before, consent)
        _mark_reshaped(session, before)
        session.execute(
            "INSERT INTO meta.migrations (series, number, name, checksum) VALUES (%s, %s, %s, %s)",
            [migration.series, migration.number, migration.path.name, migration.checksum],
        )
        session.commit()
        yield migration


@contextmanager
def rehearsal(session: Session, sql_folder: Path) -> Iterator[None]:
    """Inside it, this session alone sees the schema as the pending migrations would leave it."""
    lock_until_close(session, "turn")
    with session.savepoint():
        _open_record(session)
        for migration in pending_in_warehouse(session, sql_folder):
            before = shapes(session)
            _execute(session, migration)
            _mark_reshaped(session, before)
        yield
        session.undo()


def _open_record(session: Session) -> None:
    if not session.exists("meta.migrations"):
        session.execute(
            "CREATE SCHEMA IF NOT EXISTS meta; CREATE TABLE meta.migrations"
            " (series text, number integer, name text, checksum text, applied_at timestamptz DEFAULT now())"
            f" {session.dialect.storage('heap', ['series'])}"
        )


def _execute(session: Session, migration: Migration) -> None:
    try:
        execute_whole(session, render(migration, session))
    except (DwhError, jinja2.TemplateError, TypeError) as error:
        raise DwhError(f"Migration {migration} failed, and changed nothing: {error}") from None


def _execute_judged(session: Session, migration: Migration, before: Mapping[int, Shape], consent: Consent) -> None:
    """Judges by what the migration does, so one written by hand is held to the same rule as a draft."""
    with session.savepoint():
        _execute(session, migration)
        after = shapes(session)
        lost = list(losses(before, after))
        left = row_counts(session, after, written(session, after) & before.keys())
        if not lost and not left:
            return
        session.undo()
    destroyed = [what for table, what in lost if has_rows(session, table)] + [
        f"deletes {had - left[oid]:,} of the {had:,} rows of {before[oid].name}"
        for oid, had in row_counts(session, before, left).items()
        if had > left[oid]
    ]
    consent.use_for(str(migration), destroyed)
    _execute(session, migration)


def _mark_reshaped(session: Session, before: Mapping[int, Shape]) -> None:
    """The next sync rebuilds a table whose columns or rows were changed, even if its file was not."""
    after = shapes(session)
    remaining = {shape.name for shape in after.values()}
    changed = {shape.name for oid, shape in (*before.items(), *after.items()) if before.get(oid) != after.get(oid)}
    changed |= {after[oid].name for oid in written(session, after)}
    if session.exists("meta.tables"):
        for (name,) in session.rows("SELECT table_name FROM meta.tables WHERE version IS NOT NULL"):
            if name in changed:
                session.execute(SQL.reshaped(name) if name in remaining else SQL.dropped(name))


def render(migration: Migration, session: Session) -> str:
    """Only these calls are expanded: an array literal has double braces too."""
    changes = {change.__name__: partial(change, session.dialect) for change in (store, distribute, unindex)}
    functions = {"storage": session.dialect.storage, **changes}
    return CALL.sub(lambda call: TEMPLATES.from_string(call[0]).render(functions), migration.text)
