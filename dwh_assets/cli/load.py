"""Commands that load and check."""

from datetime import date, datetime
from typing import Annotated

import typer

from dwh_assets.terminal import printable
from resources.errors import UsageError

app = typer.Typer()

Select = Annotated[
    list[str] | None,
    typer.Option("--select", "-s", metavar="S", help="Tables, such as +dm.sales_report or group:ods. Repeatable."),
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="An engine setting, over those of the table files. Repeatable."),
]
DAY = ["%Y-%m-%d"]


@app.command()
def sync(select: Select = None, setting: Set = None) -> None:
    """Load all that is due, as the sensors do. Exits 1 while a day is held."""
    from dwh_assets.cli.runner import Runner

    raise typer.Exit(Runner.open(select, setting).sync())


@app.command()
def backfill(
    first: Annotated[datetime, typer.Argument(formats=DAY, metavar="FROM")],
    last: Annotated[datetime, typer.Argument(formats=DAY, metavar="TO")],
    select: Select = None,
    setting: Set = None,
) -> None:
    """Rebuild the days FROM to TO, both included, in one run."""
    from dwh_assets.cli.runner import Runner

    if first > last:
        raise UsageError(
            f"The range is reversed: {first:%Y-%m-%d} is after {last:%Y-%m-%d}. Give the earlier day first."
        )
    raise typer.Exit(Runner.open(select, setting).backfill(first.date(), last.date()))


@app.command()
def check(select: Select = None, setting: Set = None) -> None:
    """Run the checks on what is published. Writes only their results."""
    from dwh_assets.cli.runner import Runner

    raise typer.Exit(Runner.open(select, setting).check())


@app.command()
def accept(
    table: Annotated[str, typer.Argument(metavar="TABLE")],
    reason: Annotated[str, typer.Option(help="Why this data is right. It is recorded in dq.acceptances.")],
    days: Annotated[list[datetime] | None, typer.Argument(formats=DAY, metavar="[DAY]...")] = None,
) -> None:
    """Release held days as their data now stands. Without a DAY, all of the table's."""
    from dwh_assets.project import Project
    from dwh_assets.upkeep.acceptance import accept_held

    project = Project.open()
    chosen: list[date] = [day.date() for day in days or []]
    for line in accept_held(project, project.catalog.named(table), chosen, reason):
        print(printable(line))
    print("The next sync publishes it, if the table's remaining checks pass.")
