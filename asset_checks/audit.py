"""Runs checks. The row-level ones share one scan, which also counts each day's rows."""

from collections.abc import Sequence
from dataclasses import replace

from asset_checks.check import Check, Finding, RowCheck
from asset_checks.subject import Fingerprint, Subject
from resources.errors import DwhError
from resources.postgres.session import StatementError
from resources.sql import NO_DAY, quote


def audit(checks: Sequence[Check], subject: Subject) -> tuple[Subject, list[Finding]]:
    """Returns the subject with its census, and the findings."""
    row_checks = [check for check in checks if isinstance(check, RowCheck)]
    figures = [
        "count(*)",
        f"coalesce(sum(r.{quote(subject.hash_column)}), 0)" if subject.hash_column else "0",
        *(f"bool_or({check.is_bad(subject)})" for check in row_checks),
    ]
    day = f"r.{quote(subject.day)}" if subject.day else "NULL"
    joins = " ".join(check.joins(subject) for check in row_checks)
    grouping = f"GROUP BY {day}" if subject.day else ""
    scanned = subject.session.query(f"SELECT {day}, {', '.join(figures)} FROM {subject.rows} AS r {joins} {grouping}")
    census = {day or NO_DAY: Fingerprint(rows, int(hashed)) for day, rows, hashed, *_ in scanned if rows}
    subject = replace(subject, census=census, days=subject.days | set(census))
    cleared = [
        check
        for place, check in enumerate(row_checks, start=3)
        if not any(row[place] for row in scanned) and not check.needs_own_query(subject)
    ]
    return subject, run([check for check in checks if check not in cleared], subject)


def run(checks: Sequence[Check], subject: Subject) -> list[Finding]:
    findings = []
    for check in checks:
        try:
            findings += check.find(subject)
        except StatementError as error:
            raise DwhError(f"the check {check.name} could not run: {error}") from None
    return findings
