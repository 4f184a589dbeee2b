"""The quarantined rows of warehouse tables, in dq.rejects."""

from collections.abc import Collection
from datetime import date

from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.state.ledger import Ledger
from resources.postgres.session import Session
from resources.sql import literal, quote


def days(ledger: Ledger, table: str) -> set[date]:
    return {day for (day,) in ledger.read("SELECT DISTINCT day FROM dq.rejects WHERE table_name = %s", table)}


def rows_sql(table: WarehouseTable) -> str:
    """A SELECT of the table's quarantined rows, in its own columns."""
    values = ", ".join(f"(content ->> {literal(name)})::{column.type}" for name, column in table.staged.items())
    return f"SELECT {values} FROM dq.rejects WHERE table_name = {literal(table.name)}"


def write(table: WarehouseTable, rebuilt: Collection[date], rows: str | None, run_id: str, session: Session) -> None:
    """Replaces the rejects of the rebuilt days with those in the scratch table `rows`."""
    session.execute("DELETE FROM dq.rejects WHERE table_name = %s AND day = ANY(%s::date[])", [table.name, [*rebuilt]])
    if rows:
        names, values = ", ".join(map(literal, table.staged)), ", ".join(f"{quote(n)}::text" for n in table.staged)
        session.execute(
            f"INSERT INTO dq.rejects SELECT {literal(table.name)}, _day, _check, _problem, _bad_column, _raw_value,"
            f" json_object(ARRAY[{names}], ARRAY[{values}]), {literal(run_id)} FROM {rows}"
        )
