"""Runs checks, on any engine. Those of single rows share one scan, which also counts each day's rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from asset_checks.check import Check, Finding, RowCheck, as_day
from asset_checks.subject import Reader, Subject
from resources.errors import DwhError
from resources.source import Fingerprint
from resources.sql import quote


def scan(reader: Reader, checks: Sequence[Check], subject: Subject) -> tuple[Subject, list[Check]]:
    """Returns the subject with its census, and the checks that the scan has not shown to pass."""
    table, row_checks = subject.table, [check for check in checks if isinstance(check, RowCheck)]
    figures = [
        "count(*)",
        f"coalesce(sum(r.{quote(table.hash_column)}), 0)" if table.hash_column else "0",
        *(f"count(CASE WHEN {check.is_bad(subject)} THEN 1 END)" for check in row_checks),
    ]
    joins = " ".join(check.joins(subject) for check in row_checks)
    grouping = "GROUP BY 1" if table.day else ""
    scanned = reader.query(f"SELECT {table.day_sql}, {', '.join(figures)} FROM {subject.rows} AS r {joins} {grouping}")
    census = {as_day(day): Fingerprint(rows, int(hashed)) for day, rows, hashed, *_ in scanned if rows}
    passed = [
        check
        for place, check in enumerate(row_checks, start=3)
        if not any(row[place] for row in scanned) and not check.fails_across_rows(reader, subject)
    ]
    doubtful = [check for check in checks if check not in passed]
    names = frozenset(check.name for check in doubtful)
    return replace(subject, census=census, days=subject.days | set(census), doubtful=names), doubtful


def run_checks(reader: Reader, checks: Iterable[Check], subject: Subject) -> list[Finding]:
    findings = []
    for check in checks:
        try:
            findings += check.find(reader, subject)
        except DwhError as error:
            raise DwhError(f"the check {check.name} could not run: {error}") from None
    return findings
