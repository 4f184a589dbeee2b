"""Numbered DDL files, applied once each and in order."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import jinja2

from resources.errors import DwhError, UsageError
from resources.postgres import Session, StatementError
from resources.sql import TEMPLATES
from resources.warehouse import lock_until_close

BOOKKEEPING = Path(__file__).with_name("bookkeeping")
_STORAGE_CALL = re.compile(r"\{\{\s*storage\(.*?\)\s*\}\}")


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
        # Read as text, so that a checkout with other line ends has the same checksum.
        migration = Migration(path, path.read_text(encoding="utf-8-sig"))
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


def migrate_warehouse(session: Session, sql_folder: Path) -> Iterator[Migration]:
    """Applies each in a transaction of its own, when no load is running."""
    lock_until_close(session, "turn")
    if not session.exists("meta.migrations"):
        session.execute(
            "CREATE SCHEMA IF NOT EXISTS meta; CREATE TABLE meta.migrations"
            " (series text, number integer, name text, checksum text, applied_at timestamptz DEFAULT now())"
            f" {session.dialect.storage('heap', ['series'])}"
        )
    for migration in pending_in_warehouse(session, sql_folder):
        try:
            session.execute(render(migration, session))
        except (StatementError, jinja2.TemplateError) as error:
            raise DwhError(f"Migration {migration} failed, and changed nothing: {error}") from None
        session.execute(
            "INSERT INTO meta.migrations (series, number, name, checksum) VALUES (%s, %s, %s, %s)",
            [migration.series, migration.number, migration.path.name, migration.checksum],
        )
        session.commit()
        yield migration


def render(migration: Migration, session: Session) -> str:
    """Only `{{ storage(...) }}` is expanded: an array literal has double braces too."""
    return _STORAGE_CALL.sub(
        lambda call: TEMPLATES.from_string(call[0]).render(storage=session.dialect.storage), migration.text
    )
