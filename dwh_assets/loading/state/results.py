"""The results of checks: what each means for its day, how it reads, and its record in the schema dq."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

from asset_checks.check import Check, Finding, Sample
from dwh_assets.catalog.table import Table
from resources.masking import MASK
from resources.postgres.session import Session
from resources.sql import NO_DAY

Mode = Literal["load", "audit"]
# `waiting` and `due` are no faults: the rows that the check compares with have yet to be loaded.
Status = Literal["failed", "waiting", "due", "warned", "quarantined", "accepted"]
_KEYS_SHOWN = 3


@dataclass(frozen=True)
class Result:
    """A result other than a pass."""

    finding: Finding
    status: Status
    message: str
    # Finds the rows again, by hand.
    query: str | None = None


def where(table: Table, day: date) -> str:
    if day != NO_DAY:
        return f"{table.name}, {day}"
    return f"{table.name}, rows without a day" if table.day else table.name


def masked(finding: Finding, personal: Collection[str]) -> Finding:
    def mask(row: Sample) -> Sample:
        hidden = {*personal, "raw_value"} if row.get("bad_column") in personal else personal
        return {name: MASK if name in hidden and value is not None else value for name, value in row.items()}

    return replace(finding, sample=tuple(map(mask, finding.sample)))


def describe(table: Table, finding: Finding) -> str:
    """Says what and where. The caller adds what happens next."""
    start, name = table.name if finding.check.of_whole_table else where(table, finding.day), finding.check.name
    if finding.cause:
        return f"{start}: {name} fails: {finding.cause}."
    counted = "1 row fails" if finding.rows == 1 else f"{finding.rows:,} rows fail"
    problems = ", ".join(problem for problem, rows in finding.figures.items() if problem and rows)
    keys = [_identify(row, table.key) for row in finding.sample[:_KEYS_SHOWN]] + ["..."] * (finding.rows > _KEYS_SHOWN)
    return f"{start}: {counted} {name}{f': {problems}' if problems else ''} ({'; '.join(dict.fromkeys(keys))})."


def _identify(row: Sample, key: Sequence[str]) -> str:
    shown = key if all(name in row for name in key) else [name for name in row if name != "problem"]
    named = [f"{name} {'NULL' if row[name] is None else row[name]}" for name in shown]
    return ", ".join(named + ([f"{row['bad_column']} {row['raw_value']!r}"] if "raw_value" in row else []))


def write_results(
    session: Session,
    table: str,
    mode: Mode,
    batch_id: str,
    checks: Iterable[Check],
    days: Collection[date],
    results: Sequence[Result],
) -> None:
    """Replaces the results of those days. A check with none on a day has passed there."""
    session.execute(
        "DELETE FROM dq.results WHERE table_name = %s AND mode = %s AND day = ANY(%s::date[])",
        [table, mode, list({*days, *(result.finding.day for result in results)})],
    )
    rows = [
        (
            *(table, f.check.name, f.day, mode, f.check.category, result.status, f.rows, result.message),
            *(json.dumps(f.figures), json.dumps(f.sample), result.query, f.digest, batch_id),
        )
        for result in results
        for f in [result.finding]
    ]
    session.insert("dq.results", rows)
    session.insert("dq.findings", [row for row in rows if row[5] not in ("waiting", "due")])
    found = {(result.finding.check.name, result.finding.day) for result in results}
    session.insert(
        "dq.results (table_name, check_name, day, mode, category, status, batch_id)",
        [
            (table, c.name, d, mode, c.category, "passed", batch_id)
            for c in checks
            for d in days
            if (c.name, d) not in found
        ],
    )


def abridged(messages: Sequence[str], most: int = 5) -> list[str]:
    return [*messages[:most], *[f"... and {len(messages) - most:,} more; see dwh status."] * (len(messages) > most)]
