"""A person's word that a held day's data is right."""

import getpass
from collections.abc import Collection
from datetime import date

from dwh_assets.catalog.checks import checks_of
from dwh_assets.loading.run.turn import take_turn
from dwh_assets.loading.state import results
from dwh_assets.loading.wording import where
from dwh_assets.project import Project
from resources.errors import UsageError


def accept_held(project: Project, name: str, days: Collection[date], reason: str) -> list[str]:
    """Accepts the findings that hold the days, or all held days. Other offending rows would hold them again."""
    table = project.catalog[name]
    if not reason.strip():
        raise UsageError("--reason is empty. Say why this data is right.")
    with take_turn(project.catalog, project.engines) as turn:
        failed = [one for one in results.offences(turn.ledger, name, "failed") if not days or one.day in days]
        if (free := set(days) - {day for day, _, _ in failed}) or not failed:
            raise UsageError(f"{where(table, min(free)) if free else name} is not held. See dwh status.")
        strict = {
            check.name for check in checks_of(table, project.catalog) if check.always_blocks or check.never_publishes
        }
        for day, check, _ in failed:
            if check in strict:
                raise UsageError(f"{where(table, day)} fails {check}, which cannot be accepted. Correct the source.")
        results.accept(turn.ledger, name, failed, reason, getpass.getuser())
    return [f"{where(table, day)}: {check} is accepted." for day, check, _ in failed]
