"""The results of checks, and the findings that a person has accepted."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

from asset_checks.check import Check, Finding, Sample
from dwh_assets.loading.state.ledger import Ledger, mark_due
from resources.postgres.session import Session
from resources.sql import Statements

SQL = Statements(__file__)

Mode = Literal["load", "audit"]
# `waiting` and `due` are no faults: the rows that the check compares with have yet to be loaded.
Status = Literal["failed", "waiting", "due", "warned", "quarantined", "accepted"]


@dataclass(frozen=True)
class Result:
    """A result other than a pass."""

    finding: Finding
    status: Status
    message: str
    # Finds the rows again, by hand.
    query: str | None = None


class Offence(NamedTuple):
    """A finding as an acceptance names it. The digest stands for the offending data."""

    day: date
    check: str
    digest: str


class Standing(NamedTuple):
    """A check's result on a day, as it is on record."""

    day: date
    status: Status
    rows: int
    message: str
    sample: Sequence[Sample]
    query: str | None


def write(
    session: Session,
    table: str,
    mode: Mode,
    run_id: str,
    checks: Iterable[Check],
    days: Collection[date],
    results: Sequence[Result],
) -> None:
    """Replaces the results of those days. A check with none on a day has passed there."""
    forget(session, table, mode, {*days, *(result.finding.day for result in results)})
    rows = [
        (
            *(table, f.check.name, f.day, mode, f.check.category, result.status, f.rows, result.message),
            *(json.dumps(f.figures), json.dumps(f.sample), result.query, f.digest, run_id),
        )
        for result in results
        for f in [result.finding]
    ]
    session.insert("dq.results", rows)
    for f in (result.finding for result in results if result.finding.succeeds):
        session.execute(
            "UPDATE dq.acceptances SET digest = %s WHERE (table_name, day, check_name, digest) = (%s, %s, %s, %s)",
            [f.digest, table, f.day, f.check.name, f.succeeds],
        )
    session.insert("dq.findings", [row for row in rows if row[5] not in ("waiting", "due")])
    found = {(result.finding.check.name, result.finding.day) for result in results}
    session.insert(
        "dq.results (table_name, check_name, day, mode, category, status, batch_id)",
        [
            (table, c.name, d, mode, c.category, "passed", run_id)
            for c in checks
            for d in days
            if (c.name, d) not in found
        ],
    )


def forget(
    session: Session, table: str, mode: Mode, days: Collection[date] | None = None, checks: Sequence[str] | None = None
) -> None:
    """Removes the results of those days and checks. None stands for all."""
    if days is None or days:
        session.execute(
            "DELETE FROM dq.results WHERE table_name = %(table)s AND mode = %(mode)s"
            " AND (%(days)s IS NULL OR day = ANY(%(days)s)) AND (%(checks)s IS NULL OR check_name = ANY(%(checks)s))",
            {"table": table, "mode": mode, "days": days and list(days), "checks": checks},
        )


def offences(ledger: Ledger, table: str, *statuses: Status, mode: Mode = "load") -> list[Offence]:
    """The table's latest results of those statuses or, if none is given, all that are not a pass."""
    rows = ledger.read(
        "SELECT day, check_name, digest, status FROM dq.results"
        " WHERE table_name = %s AND mode = %s AND status <> 'passed' ORDER BY day, check_name",
        table,
        mode,
    )
    return [Offence(*offence) for *offence, status in rows if status in statuses or not statuses]


def days_with(ledger: Ledger, table: str, check: str, *statuses: Status) -> set[date]:
    return {offence.day for offence in offences(ledger, table, *statuses) if offence.check == check}


def standing(ledger: Ledger, table: str, days_with_evidence: int) -> dict[str, list[Standing]]:
    """For each check that has ever run, its results other than a pass, the latest day first."""
    ran = ledger.read("SELECT DISTINCT check_name FROM dq.results WHERE table_name = %s", table)
    found: dict[str, list[Standing]] = {check: [] for (check,) in ran}
    for check, *result in ledger.read(SQL.standing(days_with_evidence), table):
        found.setdefault(check, []).append(Standing(*result))
    return found


def acceptances(ledger: Ledger, table: str) -> set[Offence]:
    rows = ledger.read("SELECT day, check_name, digest FROM dq.acceptances WHERE table_name = %s", table)
    return set(map(Offence._make, rows))


def accept(ledger: Ledger, table: str, accepted: Iterable[Offence], reason: str, user: str) -> None:
    with ledger.writing(table) as session:
        session.insert("dq.acceptances", [(table, *offence, reason, user) for offence in accepted])
        mark_due(session, table)


def clear_samples(session: Session, older_than_days: int) -> int:
    """A past finding keeps its counts and its query."""
    return session.execute(
        "UPDATE dq.findings SET sample = '[]'"
        " WHERE checked_at < now() - %s * interval '1 day' AND sample::text <> '[]'",
        [older_than_days],
    )
