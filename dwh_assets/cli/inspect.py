"""Commands that read."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def status() -> None:
    """Show each table's days: loaded, held, waiting and due."""
    from dwh_assets.cli.status import show_status
    from dwh_assets.project import Project

    show_status(Project.open())


@app.command()
def query(
    sql: Annotated[str, typer.Argument(metavar="SQL")],
    clickhouse: Annotated[bool, typer.Option("--clickhouse", help="Ask ClickHouse instead of the warehouse.")] = False,
    write: Annotated[bool, typer.Option("--write", help="Allow the statement to change data.")] = False,
) -> None:
    """Run one statement. Prints a table on a terminal, and CSV with a header in a pipe."""
    from dwh_assets.cli.query import show_query

    show_query(sql, clickhouse, write)


@app.command()
def explain(table: Annotated[str, typer.Argument(metavar="TABLE")]) -> None:
    """Tell what a change in each input of a computed table recomputes. It needs no database."""
    from dwh_assets.catalog.project import load_catalog
    from dwh_assets.cli.explain import show_explanation
    from resources.settings import Settings

    show_explanation(load_catalog(Settings.load().project), table)
