"""Commands that change the schema."""

import os
import sys
from functools import partial
from typing import Annotated

import typer

from resources.errors import DwhError, UsageError

app = typer.Typer()


@app.command()
def migrate(
    draft: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only write the next migration, from the table files.")
    ] = None,
    allow_data_loss: Annotated[
        bool, typer.Option("--allow-data-loss", help="Also apply one migration that destroys data.")
    ] = False,
) -> None:
    """Apply the pending migrations, or draft the next one."""
    if draft is None:
        _apply(allow_data_loss)
    elif allow_data_loss:
        raise UsageError("--draft applies nothing. Read the draft, then run dwh migrate --allow-data-loss.")
    else:
        _draft(draft)


def _apply(allow_data_loss: bool) -> None:
    from dwh_assets.authoring.init import make_feed_folders
    from dwh_assets.project import Project
    from dwh_assets.upkeep.migrate import first_drift, migrate_project, mistakes_after_migrations, reverted_migrations
    from resources.interrupts import on_interrupt

    project, applied = Project.open(), 0
    on_wait = partial(print, "Waiting for the load or migration that is under way.", file=sys.stderr, flush=True)
    with on_interrupt(project.engines.cancel):
        for migration in migrate_project(project, allow_data_loss, on_wait):
            print(f"Applied {migration}", flush=True)
            applied += 1
    make_feed_folders(project)
    for name in reverted_migrations(project):
        print(f"Migration {name} is applied here, and this code does not have it. What it changed stays.")
    if drift := first_drift(project):
        raise DwhError(f"Every migration is applied, and {drift}. Run dwh migrate --draft NAME.")
    if mistakes := mistakes_after_migrations(project, project.catalog.by_name):
        raise DwhError("\n".join(["Every migration is applied, but a sync would fail.", *mistakes]))
    if not applied:
        print("No migration is pending.")


def _draft(name: str) -> None:
    from dwh_assets.project import Project
    from dwh_assets.schema.draft import DESTROYS, IF_RENAMED
    from dwh_assets.upkeep.next_migration import write_drafts

    path = None
    for path in write_drafts(Project.open(), name):
        print(f"Wrote {os.path.relpath(path)}", flush=True)
        for line in path.read_text(encoding="utf-8").splitlines():
            if line.startswith((f"-- {DESTROYS}", f"-- {IF_RENAMED}")):
                print(f"  {line.removeprefix('-- ')}")
    print("Read it, then run dwh migrate." if path else "Nothing to draft: dwh sync can do all that is left.")
