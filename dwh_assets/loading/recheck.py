"""The audit of a warehouse table: its checks on the published rows, and those against a build from scratch."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from asset_checks.audit import audit
from asset_checks.check import Finding
from asset_checks.source_totals import MatchesSource
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.load import Outcome
from dwh_assets.loading.outputs.warehouse.writer import STAGE, Candidate, Writer
from dwh_assets.loading.scope import EVERYTHING
from dwh_assets.loading.state.ledger import Day, bookkeeping
from dwh_assets.loading.state.results import masked
from resources.sql import Statements

if TYPE_CHECKING:
    from dwh_assets.loading.warehouse_load import WarehouseLoad

SQL = Statements(__file__)


def recheck(load: "WarehouseLoad[WarehouseTable]", writer: Writer, batch_id: str) -> Outcome:
    table, session = load.table, writer.session
    expected = Candidate(STAGE, in_place=True, has_bad_values=load.stage(writer, EVERYTHING, in_place=False))
    built = load.subject(writer, EVERYTHING, expected)
    writer.set_aside(dict.fromkeys(load.quarantining(), built.days), built, expected)
    published = replace(
        built,
        rows=table.live_rows,
        whole=table.live_rows,
        has_bad_values=False,
        expected=STAGE,
        counterparts=lambda text: (SQL.with_rejects(table), built.counterparts(text)[1]),
    )
    subject, findings = audit(load.audit_checks(), published)
    judge = replace(load.judge(subject), excuse=partial(_excuse, load), is_audit=True)
    results = judge(findings)
    with bookkeeping(session):
        for check in load.audit_checks():
            check.keep(subject, batch_id)
        return load.record_audit(session, batch_id, subject.days, results)


def faults_written(load: "WarehouseLoad[WarehouseTable]", writer: Writer) -> list[Finding]:
    """What a load would not publish of the rows that this session sees. They are meant to differ from their inputs."""
    checks = [c for c in load.audit_checks() if c.category != "between layers" and c.on_failure != "warn"]
    subject = load.plain_subject(writer, EVERYTHING, Candidate(load.table.live_rows))
    return [masked(finding, load.catalog.personal(load.table)) for finding in audit(checks, subject)[1]]


def _excuse(load: "WarehouseLoad[WarehouseTable]", finding: Finding) -> str | None:
    """A difference from other tables, or from the source, may only be due. MatchesSource tells that itself."""
    name, check = load.table.name, finding.check
    if isinstance(check, MatchesSource) or (not check.reads and check.category != "between layers"):
        return None
    if load.turn.is_behind(name) or finding.day in load.unsettled_days():
        return "the next sync"
    if load.ledger.days(name).get(finding.day, Day()).revisit:
        return "the day that some of its rows have moved to"
    return load.turn.awaited(load.table, finding) if check.reads else None
