import time

import dagster as dg
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteInstigatorOrigin, RemoteRepositoryOrigin
from dagster._core.scheduler.instigation import InstigatorState, InstigatorStatus, TickData, TickStatus

from dwh_assets.definitions.build import definitions
from dwh_assets.project import Project
from resources.dagster import home as dagster_home
from resources.settings import Settings
from tests.shop import DAY

FINDING = """
INSERT INTO dq.findings (table_name, check_name, day, mode, category, status, failed_rows, sample, batch_id, checked_at)
VALUES ('ods.items', 'rule', '2025-03-03', 'load', 'rule', 'failed', %s, '[{"line": 1}]', md5('')::uuid,
    now() - %s * interval '1 day')
"""


def retain(instance=None):
    project = Project.open()
    defs = definitions(project.catalog, project.settings)
    schedule = defs.resolve_schedule_def("nightly_retention")
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING
    assert defs.resolve_job_def(schedule.job_name).execute_in_process(instance=instance).success


def test_change_records_go_only_once_every_dependant_has_read_them(shop, monkeypatch):
    monkeypatch.setattr(Settings, "last_day", lambda settings: DAY[5])
    shop.source("UPDATE items SET price = 0 WHERE order_id = 1 AND line = 1; DELETE FROM orders WHERE id = 2")
    shop.sync("+ods.items")
    retain()
    assert shop.value('SELECT count(*) FROM changes."stg.items"') == 0
    assert shop.value('SELECT count(*) FROM changes."ods.items"') == 5
    shop.sync()
    retain()
    assert shop.value('SELECT count(*) FROM changes."ods.items"') == 0
    assert shop.rows("SELECT * FROM meta.publishes") == []
    assert shop.due() == set()
    assert shop.value("SELECT count(*) FROM ods.items WHERE deleted_ind") == 3

    shop.source("UPDATE items SET price = 9 WHERE order_id = 3")
    shop.sync()
    expected = shop.source("SELECT product, sum(price) FROM items GROUP BY 1 ORDER BY 1")
    assert shop.rows("SELECT product, revenue FROM dm.revenue ORDER BY 1") == expected


def test_old_samples_and_ticks_go_and_the_findings_stay(shop):
    for age in (29, 31):
        shop.rows(FINDING, age, age)
    origin = RemoteInstigatorOrigin(RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("here"), "all"), "watch")
    state = InstigatorState(origin, InstigatorType.SENSOR, InstigatorStatus.DECLARED_IN_CODE, None)
    ids = state.instigator_origin_id, state.selector_id
    with dg.DagsterInstance.from_config(str(dagster_home.prepare(Project.open().settings))) as instance:
        instance.add_instigator_state(state)
        old, recent = (round(time.time() - age * 86_400) for age in (91, 89))
        for moment in (old, recent):
            tick = TickData(
                ids[0], "watch", state.instigator_type, TickStatus.SKIPPED, float(moment), selector_id=ids[1]
            )
            instance.create_tick(tick)
        retain(instance)
        assert [tick.timestamp for tick in instance.get_ticks(*ids)] == [recent]
    assert shop.rows("SELECT failed_rows, sample FROM dq.findings ORDER BY 1") == [(29, [{"line": 1}]), (31, [])]
