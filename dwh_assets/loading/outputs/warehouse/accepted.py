"""Tells whether a finding is one that was accepted, although its rows have changed in what the check does not read."""

from dataclasses import replace

from asset_checks.check import Finding, RowCheck
from asset_checks.subject import Staging, Subject
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.state import results
from dwh_assets.loading.state.ledger import Ledger
from resources.postgres.session import Session
from resources.sql import literal, on_days, quote


def with_predecessor(
    finding: Finding, session: Session, ledger: Ledger, table: WarehouseTable, subject: Subject, is_stable: bool
) -> Finding:
    """It is if each offending row is published, and offends there too, and those published rows were accepted.

    `is_stable` says that no published row can have begun to offend since the last load.
    """
    check, day = finding.check, finding.day
    accepted = {one.digest for one in results.acceptances(ledger, table.name) if one[:2] == (day, check.name)}
    if not isinstance(check, RowCheck) or not accepted or finding.digest in accepted or subject.rows == table.relation:
        return finding
    rows = f"(SELECT * FROM {table.live_rows} AS t WHERE {on_days(table.day, 't', [day])})"
    published = replace(subject, rows=rows, staging=Staging())
    earlier = [found.digest for found in check.find(session, published)]
    if is_stable:
        earlier += [
            one.digest for one in results.offences(ledger, table.name, "accepted") if one[:2] == (day, check.name)
        ]
    evidence = ", ".join(f'{quote(name)}::text COLLATE "C"' for name in ("_problem", *check.evidence(published)))
    now, then = (
        f"SELECT {evidence} FROM ({check.bad_rows(s)}) AS bad WHERE _day = {literal(day)}" for s in (subject, published)
    )
    if (digest := next(filter(accepted.__contains__, earlier), "")) and not session.query(
        f"{now} EXCEPT {then} LIMIT 1"
    ):
        return replace(finding, succeeds=digest)
    return finding
