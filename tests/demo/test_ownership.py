"""`dwh demo` replaces an earlier demo, and nothing else."""

import os

import pytest

from dwh_assets.authoring.init import create_project
from dwh_assets.demo import faults, ownership, scenario
from dwh_assets.project import Project
from dwh_assets.upkeep.next_migration import write_drafts
from resources.errors import UsageError
from tests import shop

IN_WAREHOUSE = {
    "CREATE VIEW public.sales AS SELECT * FROM dm.sales_report": "the view public.sales",
    "CREATE VIEW meta.mine AS SELECT * FROM meta.days": "the view meta.mine",
    "CREATE TABLE dm.targets AS SELECT 1 AS n": "the table dm.targets",
    "CREATE FUNCTION dm.one() RETURNS integer LANGUAGE sql AS 'SELECT 1'": "the function dm.one()",
    "CREATE INDEX mine ON dm.sales_report (total_revenue)": "the index dm.mine",
    "ALTER TABLE dim.airports ADD note text": "the column dim.airports.note",
    "COMMENT ON COLUMN dm.sales_report.total_revenue IS 'Net'": "a comment on dm.sales_report.total_revenue",
    "GRANT SELECT ON dim.routes TO public": "a grant on dim.routes",
    "INSERT INTO ods.holidays (date, name) VALUES ('1999-01-02', 'Ours')": "rows of ods.holidays that were written by hand",
    "INSERT INTO dq.acceptances VALUES ('stg.bookings', now(), 'steady_volume', '', 'A sale', 'me')": "a day released by dwh accept",
}


def not_of_the_demo():
    project = Project.open()
    with project.engines.warehouse.session() as session:
        return set(ownership.not_of_the_demo(project, session))


def deliver(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (1e9, 1e9))
    return path


def test_a_demo_is_not_replaced_once_its_home_holds_anything_else(demo):
    create_project(demo.folder, example=True)
    scenario.advance(Project.open(), 1)
    faults.inject(Project.open(), "blank-name")
    demo.write("bi.airports", shop.table_file("materialized: view\n*/ SELECT * FROM dim.airports"))
    demo.sync("bi.airports")
    assert not_of_the_demo() == set()

    demo.write("stg.costs", shop.table_file("feed: costs\nsnapshot: true\nkey: [id]\ncolumns: {id: text}\n*/"))
    list(write_drafts(Project.open(), "costs"))
    demo.migrate()
    landing = demo.folder / ".dwh/landing"
    files = [deliver(landing / "costs/all.csv", "id\n1\n"), deliver(landing / "events/demo/mine.jsonl", "{}\n")]
    demo.sync("stg.costs", "stg.events_raw")
    for path in files:
        path.unlink()
    waiting = deliver(landing / "payments/demo_mine.csv", "payment_id\n")
    for statement in IN_WAREHOUSE:
        demo.rows(statement)
    demo.source("CREATE TABLE bookings.crews (id integer)")
    with Project.open().engines.clickhouse.session() as clickhouse:
        clickhouse.execute("CREATE TABLE ads.notes ENGINE = Log AS SELECT 1 AS n")

    number = len(list((demo.folder / "sql/migrations/greenplum").iterdir()))
    assert not_of_the_demo() >= {
        *IN_WAREHOUSE.values(),
        f"the work of migration greenplum/{number:04}_costs.sql",
        "rows of stg.costs from the file all.csv",
        "rows of stg.events_raw from the file demo/mine.jsonl",
        f"the file {waiting}",
        "the table bookings.crews in the demo's source",
        "the table ads.notes in ClickHouse",
    }
    with pytest.raises(UsageError, match=r"holds what the demo did not make: .*; and more\. Set DWH_HOME"):
        scenario.create(Project.open(), days=1, bookings_per_day=1)
    assert demo.rows("SELECT id, (SELECT count(*) > 0 FROM public.sales) FROM stg.costs") == [("1", True)]
    assert (demo.source("SELECT * FROM bookings.crews"), waiting.exists()) == ([], True)


def test_a_demo_is_replaced_with_the_tables_that_it_built_from_the_projects_files(demo):
    create_project(demo.folder, example=True)
    deliver(demo.folder / "sql/migrations/greenplum/0099_view.sql", "CREATE VIEW public.days AS TABLE dim.calendar")
    for days in (2, 1):
        scenario.create(Project.open(), days=days, bookings_per_day=1)
    assert demo.source("SELECT last_day - first_day FROM demo.state") == [(0,)]
    assert demo.value("SELECT count(*) FROM public.days") == 0
    assert len(list((demo.folder / ".dwh/landing/orders/demo").iterdir())) <= 1
