"""Tells whether a finding is one that was accepted, although its rows have changed in what the check does not read."""

from contextlib import suppress
from dataclasses import replace

from asset_checks.check import Finding, RowCheck
from asset_checks.subject import Staging, Subject
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.state import results
from dwh_assets.loading.state.ledger import Ledger
from dwh_assets.schema.drift import columns_of
from resources.postgres.session import Session, StatementError
from resources.sql import literal, on_days, quote, relation


def with_predecessor(
    finding: Finding, session: Session, ledger: Ledger, table: WarehouseTable, subject: Subject, has_lost_parents: bool
) -> Finding:
    """It is if each offending row is published, and offends there too, and those published rows were accepted."""
    check, place = finding.check, (finding.day, finding.check.name)
    accepted = {one.digest for one in results.acceptances(ledger, table.name) if one[:2] == place}
    if not isinstance(check, RowCheck) or not accepted or finding.digest in accepted:
        return finding
    # A table that is built anew is compared with the old one, in the columns that both have.
    if (is_new := subject.rows == table.relation) and table.relation == relation(table.name):
        return finding
    had = columns_of(session, table.name) if is_new else table.stored
    old = relation(table.name) if is_new else table.live_rows
    rows = f"(SELECT * FROM {old} AS t WHERE {on_days(table.day, 't', [finding.day])})"
    types = {name: type_name for name, type_name in subject.table.types.items() if name in had}
    published = replace(subject, table=replace(subject.table, types=types), rows=rows, staging=Staging())
    evidence = ", ".join(f'{quote(name)}::text COLLATE "C"' for name in ("_problem", *check.evidence(subject)))
    now, then = (
        f"SELECT {evidence} FROM ({check.bad_rows(side)}) AS bad WHERE _day = {literal(finding.day)}"
        for side in (subject, published)
    )
    # The old table may lack what the check now reads.
    with suppress(StatementError), session.savepoint():
        earlier = [found.digest for found in check.find(session, published)]
        if not has_lost_parents:
            # A digest starts with its count of rows. An edited rule that catches more of them is a new finding.
            last = (one.digest for one in results.offences(ledger, table.name, "accepted") if one[:2] == place)
            earlier += (digest for digest in last if finding.rows <= int(digest.partition(":")[0]))
        digest = next(filter(accepted.__contains__, earlier), "")
        if digest and not session.query(f"{now} EXCEPT {then} LIMIT 1"):
            return replace(finding, succeeds=digest)
    return finding
