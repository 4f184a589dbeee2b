"""The commands. Each imports what it needs when it runs, so that --help answers at once."""

import os
from typing import Annotated

import typer

from dwh_assets.cli import demo, inspect, load, plan, project, report, schema, serve

app = typer.Typer(rich_markup_mode=None, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for _module in (demo, serve, load, inspect, report, plan, schema, project):
    app.add_typer(_module.app)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"dwh {version('dwh-assets')}")
        raise typer.Exit


@app.callback()
def _options(
    env: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use the settings in .env.NAME. [default: dev]")
    ] = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """A warehouse on Dagster: one SQL file per table, checked before it is visible."""
    if env:
        os.environ["DWH_ENV"] = env


def _env_first(arguments: list[str]) -> list[str]:
    """Lets --env stand after the command too."""
    for place, argument in enumerate(arguments):
        if argument.partition("=")[0] == "--env":
            end = place + (1 if "=" in argument else 2)
            return arguments[place:end] + arguments[:place] + arguments[end:]
    return arguments


def run(arguments: list[str]) -> None:
    app(_env_first(arguments), prog_name="dwh")
