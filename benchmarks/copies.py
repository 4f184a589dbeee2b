"""Times the copies for dashboards: the first load of a mart's days, and then one day again.

    python -m benchmarks.copies

The marts are filled with made-up rows, on embedded engines in a temporary home. Loads are timed once those are open.
"""

from datetime import date, timedelta
from functools import partial

from benchmarks.messages import load, measure, temporary_home
from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.loading.state.ledger import TableRecord, bookkeeping, write_table
from dwh_assets.project import Project
from dwh_assets.upkeep.migrate import migrate_project

FIRST_DAY = date(2025, 1, 1)
COPIES = frozenset({"ads.sales_report", "ads.airport_traffic"})
# Days, and the rows of dm.sales_report in each. dm.airport_traffic has a twentieth as many.
SIZES = ((14, 200), (365, 200), (365, 5000))


def fill(project: Project, name: str, days: int, rows_a_day: int) -> None:
    mart = project.catalog.get(name, WarehouseTable)
    by_type = {"date": f"date '{FIRST_DAY}' + d", "text": "'A' || n", "bigint": "n + d"}
    values = {column: by_type.get(spec.type, "n % 97 / 100.0") for column, spec in mart.header.columns.items()}
    with project.engines.warehouse.session() as session, bookkeeping(session):
        session.execute(
            f"INSERT INTO {name} ({', '.join(values)}) SELECT {', '.join(values.values())}"
            f" FROM generate_series(0, {days - 1}) AS d, generate_series(1, {rows_a_day}) AS n; ANALYZE {name}"
        )
        write_table(session, name, TableRecord(mart.version, seq=1))


def main() -> None:
    for days, rows_a_day in SIZES:
        with temporary_home():
            project = Project.open()
            list(migrate_project(project))
            fill(project, "dm.sales_report", days, rows_a_day)
            fill(project, "dm.airport_traffic", days, rows_a_day // 20)
            with project.engines.clickhouse.session() as session:
                first, _, _ = measure(partial(load, project, COPIES))
                again, _, peak = measure(partial(load, project, COPIES, FIRST_DAY + timedelta(days // 2)))
                rows = sum(session.value(f"SELECT count() FROM {name}_v") for name in COPIES)
        assert rows == days * (rows_a_day + rows_a_day // 20)
        print(f"{days:4} days {rows:10,} rows {first:6.2f} s, one day {again:5.2f} s {peak:7,.0f} MB")


if __name__ == "__main__":
    main()
