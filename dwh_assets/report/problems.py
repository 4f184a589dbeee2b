"""What is wrong now: the results other than a pass, one entry for all the days on which a check says the same."""

from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import NamedTuple

from asset_checks.check import Sample
from dwh_assets.catalog.catalog import Catalog
from dwh_assets.catalog.checks import checks_of
from dwh_assets.catalog.table import SourceTable
from resources.postgres.session import Session
from resources.sql import Statements

SQL = Statements(__file__)
DAYS_WITH_EVIDENCE = 60
# The gravest first.
_STATUSES = ("failed", "quarantined", "warned")


class Evidence(NamedTuple):
    day: date
    message: str
    figures: dict[str, object] | None
    sample: list[Sample] | None
    query: str | None


@dataclass(frozen=True)
class Problem:
    table: str
    check: str
    mode: str
    status: str
    category: str
    days: list[date]
    rows: int
    description: str
    owner: str | None
    # Where the evidence's SQL finds the rows.
    database: str
    # Of the latest days.
    evidence: list[Evidence]

    @property
    def is_fault(self) -> bool:
        return self.status == "failed"

    @property
    def verdict(self) -> str:
        return "held" if self.is_fault and self.mode == "load" else "failed audit" if self.is_fault else self.status


def read_problems(session: Session, catalog: Catalog) -> list[Problem]:
    """Faults first, and among them the tables furthest upstream, where the cause lies."""
    rows = session.rows(SQL.standing(), [list(catalog.by_name), list(_STATUSES), DAYS_WITH_EVIDENCE])
    problems = []
    for (name, check, mode, status), alike in groupby(rows, lambda row: row[:4]):
        table, latest = catalog[name], list(alike)
        category, days, failed_rows = latest[0][4:7]
        description = next((one.description for one in checks_of(table, catalog) if one.name == check), "")
        database = f"the source {table.header.source}" if isinstance(table, SourceTable) else table.database
        evidence = [Evidence(*row[7:]) for row in latest]
        owner = catalog.owner(table)
        problems.append(
            Problem(name, check, mode, status, category, days, failed_rows, description, owner, database, evidence)
        )
    order = {table.name: place for place, table in enumerate(catalog)}
    return sorted(problems, key=lambda problem: (_STATUSES.index(problem.status), order[problem.table]))
