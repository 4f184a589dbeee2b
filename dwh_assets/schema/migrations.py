"""Numbered DDL files, applied once each and in order."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jinja2

from resources.errors import DwhError, UsageError
from resources.greenplum.layouts import distribute, store, unindex
from resources.postgres.dialect import OWN_INDEX
from resources.postgres.session import Server, Session
from resources.postgres.sql_file import execute_file
from resources.sql import TEMPLATES

BOOKKEEPING = Path(__file__).with_name("bookkeeping")
CALL = re.compile(r"\{\{\s*(?P<function>storage|store|distribute|unindex)\((?P<arguments>.*?)\)\s*\}\}")
# Such an index of the loader's would refuse a column's new type. The next load that needs it makes it again.
_EXPRESSION_INDEXES = """
SELECT indexrelid::regclass FROM pg_index
JOIN pg_class AS i ON i.oid = indexrelid JOIN pg_class AS t ON t.oid = indrelid
WHERE indexprs IS NOT NULL AND i.relname ~ %s AND t.relname::text = ANY(%s)
"""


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
    """Returns the migrations still to apply. `applied` has the file name and checksum of the others, by number."""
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


def open_record(session: Session) -> None:
    """Creates the table in which the applied migrations are recorded, if it is missing."""
    if not session.exists("meta.migrations"):
        session.execute(
            "CREATE SCHEMA IF NOT EXISTS meta; CREATE TABLE meta.migrations"
            " (series text, number integer, name text, checksum text, applied_at timestamptz DEFAULT now())"
            f" {session.dialect.storage('heap', ['series'])}"
        )


def record_applied(session: Session, migration: Migration) -> None:
    row = (migration.series, migration.number, migration.path.name, migration.checksum)
    session.insert("meta.migrations (series, number, name, checksum)", [row])


def execute(server: Server, session: Session, migration: Migration) -> None:
    try:
        if re.search(r"(?i)\btype\b", migration.text):
            for (index,) in session.rows(_EXPRESSION_INDEXES, [OWN_INDEX, re.findall(r"\w+", migration.text.lower())]):
                session.execute(f"DROP INDEX {index}")
        execute_file(server, session, render(migration, session))
    except (DwhError, jinja2.TemplateError, TypeError) as error:
        raise DwhError(f"Migration {migration} failed, and changed nothing: {error}") from None


def render(migration: Migration, session: Session) -> str:
    """Expands the calls that CALL matches, and no other Jinja, because an array literal has double braces too."""
    changes = {change.__name__: partial(change, session.dialect) for change in (store, distribute, unindex)}
    functions = {"storage": session.dialect.storage, **changes}
    return CALL.sub(lambda call: TEMPLATES.from_string(call[0]).render(functions), migration.text)
