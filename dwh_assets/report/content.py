"""All that the report shows, read from one snapshot. No load of the warehouse waits for it."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from dwh_assets.loading.run.turn import view_without_lock
from dwh_assets.project import Project
from dwh_assets.report.comparisons import Comparison, read_comparisons
from dwh_assets.report.days import Grid, read_grid
from dwh_assets.report.messages import RejectedMessages, read_rejected_messages
from dwh_assets.report.problems import Problem, read_problems
from resources.sql import Statements

SQL = Statements(__file__)
LATEST_ENTRIES = 100
# The rows of the statement of that name in content.sql, which the page lists as they are.
Listing = list[tuple[Any, ...]]


@dataclass(frozen=True)
class Content:
    env: str
    read_at: datetime
    last_load: datetime | None
    never_loaded: list[str]
    problems: list[Problem]
    grid: Grid
    comparisons: list[Comparison]
    errors: Listing
    open_days: Listing
    partial: Listing
    checks: Listing
    rejects: Listing
    acceptances: Listing
    history: Listing
    messages: RejectedMessages | None

    @property
    def failing_tables(self) -> set[str]:
        held = (name for name, state, *_ in self.open_days if state == "held")
        broken = (name for names, *_ in self.errors for name in names)
        return {*held, *broken, *(p.table for p in self.problems if p.is_fault)}

    def days(self, state: str) -> int:
        return sum(len(days) for _, its_state, days, _ in self.open_days if its_state == state)


def read_content(project: Project) -> Content:
    settings, catalog = project.settings, project.catalog
    names, read_at = list(catalog.by_name), datetime.now(ZoneInfo(settings.timezone))
    with view_without_lock(catalog, project.engines) as turn, turn.engines.warehouse.session() as session:
        session.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL work_mem = '64MB'")
        loaded = dict(session.rows("SELECT table_name, loaded_at FROM meta.tables WHERE version IS NOT NULL"))
        listings = {
            listing: session.rows(getattr(SQL, listing)(), {"tables": names, "most": LATEST_ENTRIES})
            for listing in ("errors", "open_days", "partial", "checks", "rejects", "acceptances", "history")
        }
        last_day = settings.today() + timedelta(catalog.project.days_ahead)
        content = Content(
            env=settings.env,
            read_at=read_at,
            last_load=max(loaded.values(), default=None),
            never_loaded=sorted(set(names) - loaded.keys()),
            problems=read_problems(session, catalog),
            grid=read_grid(session, catalog, settings.first_day(), last_day),
            comparisons=read_comparisons(session, catalog),
            messages=None,
            **listings,
        )
    # With the snapshot closed, since this may have to wait.
    return replace(content, messages=read_rejected_messages(project, loaded))
