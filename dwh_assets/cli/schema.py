"""Commands that change the schema."""

import typer

app = typer.Typer()


@app.command()
def migrate() -> None:
    """Apply the migrations that the databases lack."""
    from dwh_assets.project import Project
    from dwh_assets.schema.apply import migrate_project

    applied = 0
    for migration in migrate_project(Project.open()):
        print(f"Applied {migration}", flush=True)
        applied += 1
    if not applied:
        print("The schema is up to date.")
