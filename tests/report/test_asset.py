import dagster as dg
import pytest

from dwh_assets.definitions.build import definitions
from dwh_assets.definitions.report import REPORT
from dwh_assets.project import Project
from resources.dagster import home as dagster_home


@pytest.fixture
def project(shop):
    return Project.open()


@pytest.fixture
def instance(project):
    with dg.DagsterInstance.from_config(str(dagster_home.prepare(project.settings))) as instance:
        yield instance


@pytest.fixture
def tick(project, instance):
    """Evaluates the report's sensors, as the daemon does. Returns how often the report has been written."""
    defs, cursors = definitions(project.catalog, project.settings), {}

    def evaluate():
        for sensor in (sensor for sensor in defs.sensors if sensor.name.startswith("report_")):
            with dg.build_sensor_context(instance, cursors.get(sensor.name), definitions=defs) as context:
                result = sensor.evaluate_tick(context)
            assert not result.run_requests
            assert not any(reaction.error for reaction in result.dagster_run_reactions)
            cursors[sensor.name] = result.cursor
        return len(instance.fetch_materializations(REPORT, limit=10).records)

    assert evaluate() == 0
    return evaluate


def test_a_failed_run_refreshes_the_report_once_and_no_run_follows(shop, project, instance, tick):
    shop.source("UPDATE orders SET amount = -1 WHERE id = 1")
    shop.dwh("sync", status=1)
    runs = instance.get_runs()
    assert {run.status for run in runs} == {dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.SUCCESS}

    assert (tick(), tick()) == (1, 1)
    assert instance.get_runs_count() == len(runs)
    assert "1 table is failing" in project.settings.report_file.read_text()


def test_a_click_writes_the_report_and_sets_off_nothing(project, instance, tick):
    job = definitions(project.catalog, project.settings).resolve_implicit_global_asset_job_def()
    assert job.execute_in_process(instance=instance, asset_selection=[REPORT]).success
    assert "No table is failing" in project.settings.report_file.read_text()
    assert tick() == 1
