"""Both sides of each comparison of a mart with its source system, in dq.comparisons."""

from collections.abc import Collection
from datetime import date

from asset_checks.source_totals import COMPARISON, MatchesSource
from dwh_assets.loading.state.ledger import Ledger
from resources.postgres.session import Session
from resources.sql import literal, on_days


def source_at_load_sql(table: str) -> str:
    """A SELECT of the source's sums in the snapshot that the table was last loaded from."""
    return f"SELECT day, part, measure, source_at_load FROM dq.comparisons WHERE table_name = {literal(table)}"


def on_record_sql(table: str) -> str:
    return (
        f"SELECT day, part, measure, warehouse, source, is_due FROM dq.comparisons WHERE table_name = {literal(table)}"
    )


def days_on_record(ledger: Ledger, table: str, among: Collection[date]) -> list[date]:
    query = "SELECT DISTINCT day FROM dq.comparisons WHERE table_name = %s AND day = ANY(%s::date[])"
    return [day for (day,) in ledger.read(query, table, list(among))]


def forget_source_at_load(ledger: Ledger, table: str) -> None:
    with ledger.writing() as session:
        session.execute(
            "UPDATE dq.comparisons SET source_at_load = NULL WHERE table_name = %s AND source_at_load IS NOT NULL",
            [table],
        )


def write(table: str, days: Collection[date] | None, run_id: str, session: Session) -> None:
    """Replaces the comparisons of those days, or of all, with the ones in the check's scratch table."""
    session.execute(
        f"DELETE FROM dq.comparisons AS c WHERE table_name = %(table)s AND {on_days('day', 'c', days)};"
        " INSERT INTO dq.comparisons SELECT %(table)s, %(check)s, day, part, measure, warehouse, source,"
        " coalesce(warehouse, 0) = due AND coalesce(source, 0) <> due, %(run)s, now(), source_at_load"
        f" FROM {COMPARISON}",
        {"table": table, "check": MatchesSource.name, "run": run_id},
    )
