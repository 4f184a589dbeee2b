"""`dwh plan`, with the lines for each table as it is built."""

from collections.abc import Collection
from pathlib import Path

from dwh_assets.loading.run.turn import view_without_lock
from dwh_assets.plan import kept, text
from dwh_assets.plan.build import Planner
from dwh_assets.project import Project
from dwh_assets.schema.migrations import pending_in_warehouse
from dwh_assets.terminal import printable
from dwh_assets.upkeep.drop import notices_of_dropped
from dwh_assets.upkeep.migrate import mistakes_after_migrations
from resources.errors import UsageError
from resources.interrupts import on_interrupt


def show(project: Project, tables: Collection[str], keep: str | None, markdown: Path | None) -> int:
    catalog, engines, plans = project.catalog, project.engines, []
    with (
        on_interrupt(engines.cancel),
        view_without_lock(catalog, engines, is_plan=True) as turn,
        turn.pool.session(engines.warehouse.dialect.load_settings) as session,
    ):
        notices = [
            f"Migration {one} is pending, and the plan does without it."
            for one in pending_in_warehouse(session, catalog.folder)
        ]
        notices += notices_of_dropped(turn.ledger, catalog)
        _say(*notices)
        for plan in Planner(turn, session, tables, keep).tables():
            plans.append(plan)
            _say(*text.lines_of(plan))
        _say(text.conclusion(plans))
        if keep and (schemas := kept.schemas(session, keep)):
            _say(f"The tables are in {', '.join(schemas)}. Remove them with dwh plan --discard {keep}.")
    if markdown:
        markdown.write_text(text.markdown(project.settings.env, plans, notices), encoding="utf-8")
    return int(any(plan.fails for plan in plans))


def on_no_rows(project: Project, tables: Collection[str], markdown: Path | None) -> int:
    if markdown:
        raise UsageError("--markdown needs a plan with rows. Leave out --empty.")
    mistakes = mistakes_after_migrations(project, tables)
    _say(*mistakes or ["Every SELECT and rule runs on no rows."])
    return int(bool(mistakes))


def discard(project: Project, name: str) -> None:
    with project.engines.warehouse.session() as session:
        dropped = kept.drop(session, name)
        session.commit()
    _say(f"Dropped {', '.join(dropped)}." if dropped else f"Nothing is kept as {name}.")


def _say(*lines: str) -> None:
    print(printable("".join(f"{line}\n" for line in lines)), end="", flush=True)
