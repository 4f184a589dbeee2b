"""`dwh demo`."""

from typing import Annotated

import typer

from resources.errors import UsageError

app = typer.Typer()


@app.command()
def demo(
    days: Annotated[int, typer.Option(min=1, max=3650, help="Days of bookings, ending today.")] = 30,
    bookings_per_day: Annotated[int, typer.Option(min=1, max=100_000)] = 300,
    advance: Annotated[
        int | None, typer.Option(min=1, max=365, help="Only move the source on by this many days.")
    ] = None,
    inject: Annotated[
        str | None,
        typer.Option(
            metavar="FAULT",
            help="Only spoil the demo: blank-name (structural), negative-price (business rule), "
            "volume-spike or edited-mart (between layers), late-route (late dimension).",
        ),
    ] = None,
    mend: Annotated[bool, typer.Option("--mend", help="Only undo the injected faults.")] = False,
) -> None:
    """Generate an airline's bookings, and load them through Dagster."""
    if sum([advance is not None, inject is not None, mend]) > 1:
        raise UsageError("Give only one of --advance, --inject and --mend at a time.")

    from dwh_assets.demo import faults, scenario
    from dwh_assets.project import Project

    if inject is not None:
        print(faults.inject(Project.open(), inject))
        print("Then look at dwh report, and mend it with dwh demo --mend.")
        return
    if mend:
        mended = ", ".join(faults.mend(Project.open()))
        print(f"Mended: {mended}. Load it with dwh sync." if mended else "The demo has no injected fault.")
        return
    if advance:
        print(f"The source now runs to {scenario.advance(Project.open(), advance)}. Load it with dwh sync.")
        return
    print(f"Generating {days} days of about {bookings_per_day:,} bookings", flush=True)
    scenario.create(Project.open(), days, bookings_per_day)

    from dwh_assets.cli.runner import Runner
    from dwh_assets.cli.status import show_status

    runner = Runner.open()
    status = runner.sync()
    print()
    show_status(runner.project)
    print('\nOpen the UI with dwh dev, or ask: dwh query "SELECT * FROM dm.sales_report LIMIT 5"')
    raise typer.Exit(status)
