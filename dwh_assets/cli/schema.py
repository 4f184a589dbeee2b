"""Commands that change the schema."""

import os
from collections.abc import Iterator
from itertools import chain
from typing import Annotated

import typer

from resources.errors import UsageError

app = typer.Typer()


@app.command()
def migrate(
    draft: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only write the next migration, from the table files.")
    ] = None,
    allow_data_loss: Annotated[
        bool, typer.Option("--allow-data-loss", help="Also apply what drops or narrows a table or column with rows.")
    ] = False,
) -> None:
    """Apply the migrations that the databases lack, or draft the next one."""
    if draft is None:
        _apply(allow_data_loss)
    elif allow_data_loss:
        raise UsageError("--draft applies nothing. Read the draft, then run dwh migrate --allow-data-loss.")
    else:
        _draft(draft)


def _apply(allow_data_loss: bool) -> None:
    from dwh_assets.catalog.table import WarehouseTable
    from dwh_assets.project import Project
    from dwh_assets.schema.apply import migrate_project
    from dwh_assets.schema.drift import differences
    from dwh_assets.schema.migrations import Migration, migrate_warehouse

    project, applied = Project.open(), 0

    def with_consent() -> Iterator[Migration]:
        if allow_data_loss:
            with project.engines.warehouse.session() as session:
                yield from migrate_warehouse(session, project.catalog.folder, allow_data_loss=True)

    for migration in chain(with_consent(), migrate_project(project)):
        print(f"Applied {migration}", flush=True)
        applied += 1
    with project.engines.warehouse.session() as session:
        drift = next(differences(session, project.catalog.of_kind(WarehouseTable)), None)
    if drift:
        print(f"Every migration is applied, and {drift}. Run dwh migrate --draft NAME.")
    elif not applied:
        print("The schema is up to date.")


def _draft(name: str) -> None:
    from dwh_assets.project import Project
    from dwh_assets.schema.draft import DESTROYS
    from dwh_assets.schema.next_migration import write_drafts

    path = None
    for path in write_drafts(Project.open(), name):
        print(f"Wrote {os.path.relpath(path)}", flush=True)
        for line in path.read_text(encoding="utf-8").splitlines():
            if line.startswith(f"-- {DESTROYS}"):
                print(f"  {line.removeprefix('-- ')}")
    print("Read it, then run dwh migrate." if path else "Nothing to draft: the migrations match the table files.")
