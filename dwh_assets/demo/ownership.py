"""Finds what a home holds that `dwh demo` did not make, so that a new demo never replaces it.

A database object is the demo's if building the demo makes it. That is tried in a transaction which is rolled back, so
it needs no list of objects, and holds for a demo that an earlier release made.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dwh_assets.catalog.project import example_folder
from dwh_assets.catalog.table import SourceTable
from dwh_assets.demo import messages, payments, source
from dwh_assets.project import Project
from dwh_assets.schema import migrations, views
from dwh_assets.schema.clickhouse import drift as clickhouse_drift
from dwh_assets.schema.effects import has_rows
from dwh_assets.schema.migrations import Migration, read_series
from dwh_assets.schema.shapes import shapes
from resources.embedded.clickhouse import embedded_in
from resources.postgres.dialect import OWN_INDEX
from resources.postgres.session import Session
from resources.sql import Statements, relation

SQL = Statements(__file__)
_DECISIONS = {"dq.acceptances": "a day released by dwh accept", "meta.scripts": "the work of dwh run-script"}


def project_migrations(sql_folder: Path) -> list[Migration]:
    return [one for engine in ("greenplum", "clickhouse") for one in read_series(sql_folder / "migrations" / engine)]


def landed(landing: Path, by_the_demo: bool) -> list[Path]:
    """Returns the demo's files in the landing folder, or all others that are not hidden."""
    files = sorted(path for path in landing.rglob("[!.]*") if path.is_file())
    return [path for path in files if _is_demo_file("/".join(path.relative_to(landing).parts[1:])) == by_the_demo]


def not_of_the_demo(project: Project, warehouse: Session) -> Iterator[str]:
    """Describes each thing in the home that a user has put there. It changes nothing."""
    own = _demo_migrations(project)
    yield from (f"the file {path}" for path in landed(project.settings.landing_dir, by_the_demo=False))
    yield from _rows_in_warehouse(project, warehouse)
    yield from _objects_in_warehouse(project, warehouse, own)
    with source.connected(project.settings.embedded.dsn("demo")) as session:
        with _objects_not_remade(session) as found:
            source.make_empty(session)
        yield from (f"{one} in the demo's source" for one in found)
    if embedded_in(project.settings.home).folder.exists():
        scripts = " ".join(one.text for one in own if one.series == "clickhouse").replace("`", "")
        named = {*re.findall(r"[\w.]+", scripts), clickhouse_drift.RECORD.rep, clickhouse_drift.RECORD.dist}
        with project.engines.clickhouse.session() as clickhouse:
            held = clickhouse.rows(SQL.in_clickhouse())
        yield from (f"the {kind} {name} in ClickHouse" for kind, name in sorted(held) if name not in named)


def _is_demo_file(name: str) -> bool:
    """`name` is the file's path below its feed's folder."""
    return any(re.fullmatch(files.NAMES, name) for files in (payments, messages))


def _demo_migrations(project: Project) -> list[Migration]:
    """Returns the migrations that a demo applies by itself, and those of the project that this home's demo applied."""
    note = project.settings.demo
    applied = [one for one in project_migrations(project.catalog.folder) if note and one.checksum in note.migrations]
    return [*read_series(migrations.BOOKKEEPING), *project_migrations(example_folder()), *applied]


def _rows_in_warehouse(project: Project, session: Session) -> Iterator[str]:
    def rows(table: str, columns: str) -> list[tuple[str, ...]]:
        return session.rows(f"SELECT {columns} FROM {table}") if session.exists(table) else []

    if ("own_source",) in rows("meta.facts", "name"):
        yield "rows loaded from a source of yours"
    for table in project.catalog.of_kind(SourceTable):
        if table.header.source != source.NAME and session.exists(table.relation) and has_rows(session, table.name):
            yield f"rows of {table.name} from the source {table.header.source}"
    # A file that has had two contents was replaced by someone, since the demo writes each once.
    for table_name, name, is_replaced in (
        *rows("meta.feed_files", "table_name, name || '.csv', cardinality(digests) > 1"),
        *rows("meta.message_files", "DISTINCT table_name, file_name, false"),
    ):
        if is_replaced or not _is_demo_file(name):
            yield f"rows of {table_name} from the file {name}"
    yield from (what for table, what in _DECISIONS.items() if rows(table, "1"))
    for shape in shapes(session).values():
        unstamped = f"SELECT 1 FROM {relation(shape.name)} WHERE load_dttm IS NULL LIMIT 1"
        if "load_dttm" in shape.types and session.rows(unstamped):
            yield f"rows of {shape.name} that were written by hand"


def _objects_in_warehouse(project: Project, session: Session, own: Sequence[Migration]) -> Iterator[str]:
    by_checksum, applied = {one.checksum: one for one in own}, []
    if session.exists("meta.migrations"):
        applied = session.rows("SELECT series || '/' || name, checksum FROM meta.migrations ORDER BY series, number")
    yield from (f"the work of migration {name}" for name, checksum in applied if checksum not in by_checksum)
    with _objects_not_remade(session) as found:
        migrations.open_record(session)
        for _, checksum in applied:
            if checksum in by_checksum:
                migrations.execute(project.engines.warehouse, session, by_checksum[checksum])
    yield from found


@contextmanager
def _objects_not_remade(session: Session) -> Iterator[list[str]]:
    """Empties the database for the block, and then restores it. The list gets the objects that the block lacked."""
    before, found = session.rows(SQL.objects(OWN_INDEX, views.MARK)), list[str]()
    session.execute(SQL.drop_everything())
    try:
        yield found
        remade = set(session.rows(SQL.objects(OWN_INDEX, views.MARK)))
    finally:
        session.rollback()
    found += [described for rank, described in before if (rank, described) not in remade]
