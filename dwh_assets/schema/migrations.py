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
SERIES = "migrations/greenplum"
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
    """Two branches may each have drafted the same number. Then the names give the order."""
    migrations = []
    for path in sorted(folder.glob("*.sql")):
        if not re.fullmatch(r"\d+_.+", path.stem):
            raise UsageError(f"Migration {folder.name}/{path.name} needs a number, as in 0002_add_city.sql.")
        try:
            # Read as text, so that a checkout with other line ends has the same checksum.
            migrations.append(Migration(path, path.read_text(encoding="utf-8-sig")))
        except UnicodeError:
            raise UsageError(f"Migration {folder.name}/{path.name} is not UTF-8. Save it as that.") from None
    return sorted(migrations, key=lambda migration: migration.number)


def compare_series(folder: Path, applied: Mapping[str, str]) -> tuple[list[Migration], list[str]]:
    """Returns the migrations still to apply, and the names of applied ones whose file is gone, as after a revert.

    `applied` has the checksum of each applied file by its name. A file that was only renamed counts as applied.
    """
    files = {migration.path.name: migration for migration in read_series(folder)}
    gone, waiting = {name: checksum for name, checksum in applied.items() if name not in files}, []
    for name, migration in files.items():
        if name in applied and migration.checksum != applied[name]:
            raise UsageError(f"Migration {migration} was edited after it was applied. Restore it, and write a new one.")
        if name not in applied:
            if renamed := [other for other in gone if gone[other] == migration.checksum]:
                del gone[renamed[0]]
            else:
                waiting.append(migration)
    return waiting, sorted(gone)


def applied_in_warehouse(session: Session, series: str) -> dict[str, str]:
    recorded = "SELECT name, checksum FROM meta.migrations WHERE series = %s ORDER BY applied_at, number"
    return dict(session.rows(recorded, [series])) if session.exists("meta.migrations") else {}


def pending_in_warehouse(session: Session, sql_folder: Path) -> list[Migration]:
    own, newer = compare_series(BOOKKEEPING, applied_in_warehouse(session, BOOKKEEPING.name))
    if newer:
        raise UsageError(f"The database has migration bookkeeping/{newer[0]}, and this code does not. Update the code.")
    return own + compare_series(sql_folder / SERIES, applied_in_warehouse(session, "greenplum"))[0]


def reverted(session: Session, sql_folder: Path) -> list[str]:
    return compare_series(sql_folder / SERIES, applied_in_warehouse(session, "greenplum"))[1]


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
