import psycopg2.extensions
import pytest

from dwh_assets.authoring.init import create_project
from dwh_assets.definitions.build import definitions
from dwh_assets.project import Project
from resources.errors import DwhError, UsageError
from resources.settings import Settings
from tests.conftest import database
from tests.site import run_sql

SETTINGS = """\
/*
description: The settings under which it was loaded.
key: [name]
settings: {lock_timeout: 2min, statement_timeout: 2min}
columns: {name: text, value: text}
*/
SELECT name, current_setting(name) AS value
FROM unnest(ARRAY['work_mem', 'lock_timeout', 'statement_timeout']) AS name
"""
THREE_LEVELS = {"work_mem": "1MB", "lock_timeout": "2min", "statement_timeout": "3min"}


@pytest.fixture
def tuned(site):
    site.define(dm__settings=SETTINGS)
    (site.folder / "sql/project.yaml").write_text(
        "greenplum: {work_mem: 1MB, lock_timeout: 1min, statement_timeout: 1min}"
    )
    return site


def test_each_environment_has_its_own_settings_and_warehouse(site):
    create_project(site.folder, example=False)
    with database(site.warehouse_dsn) as prod:
        for env, dsn in (("test", site.warehouse_dsn), ("prod", prod)):
            (site.folder / f".env.{env}").write_text(f'DWH_GREENPLUM_DSN="{dsn}"\r\n', encoding="utf-8-sig")
        site.dwh("migrate", "--env", "prod", DWH_GREENPLUM_DSN="", DWH_ENV="test")
        assert run_sql(prod, "SELECT count(*) FROM meta.tables") == [(0,)]
        assert site.value("SELECT to_regclass('meta.tables')") is None
        site.dwh("migrate", DWH_GREENPLUM_DSN="", DWH_ENV="test")
        assert site.value("SELECT count(*) FROM meta.tables") == 0


def test_a_variable_wins_over_the_file_and_no_environment_borrows_from_dev(site, monkeypatch):
    (site.folder / ".env.dev").write_text("DWH_TIMEZONE=Asia/Tokyo\nDWH_WORKERS=7\n")
    (site.folder / ".env.prod").touch()
    dev = Settings.load()
    with monkeypatch.context() as patch:
        patch.setenv("DWH_ENV", "prod")
        prod = Settings.load()
        patch.setenv("DWH_ENV", "prdo")
        patch.delenv("DWH_GREENPLUM_DSN")
        with pytest.raises(UsageError, match="Environment prdo has no settings"):
            Settings.load()
    assert (dev.timezone, dev.workers, prod.workers) == ("UTC", 7, 3)
    assert dev.home != prod.home


def test_no_password_shows_in_an_error_or_in_the_definitions(shop, monkeypatch):
    from dagster._core.remote_representation.external_data import RepositorySnap
    from dagster._serdes import serialize_value

    wrong = psycopg2.extensions.make_dsn(shop.source_dsn, password="hunter2", dbname="no_such_database")
    with monkeypatch.context() as patch:
        for dsn in (wrong, "hunter2", "postgresql://me:hunter2%zz@/shop"):
            patch.setenv("DWH_SHOP_DSN", dsn)
            with pytest.raises(DwhError, match="DWH_SHOP_DSN") as failure:
                shop.sync()
            assert "hunter2" not in str(failure.value)
        project = Project.open()
        shown = RepositorySnap.from_def(definitions(project.catalog, project.settings).get_repository_def())
        assert "hunter2" not in serialize_value(shown) + repr(project.settings)


def test_the_command_line_wins_over_the_table_file_and_that_over_the_project(tuned):
    tuned.dwh("sync", "--set", "statement_timeout=3min")
    assert dict(tuned.rows("SELECT name, value FROM dm.settings")) == THREE_LEVELS


def test_run_config_stands_where_the_command_line_does(tuned):
    project = Project.open()
    job = definitions(project.catalog, project.settings).resolve_job_def("sync")
    config = {"resources": {"loader": {"config": {"settings": {"statement_timeout": "3min"}}}}}
    assert job.execute_in_process(run_config=config, partition_key="2025-03-03").success
    assert dict(tuned.rows("SELECT name, value FROM dm.settings")) == THREE_LEVELS


def test_an_unknown_engine_setting_is_named_and_loads_nothing(tuned):
    with pytest.raises(DwhError, match="work_men"):
        tuned.run(settings={"work_men": "1GB"})
    assert tuned.rows("SELECT * FROM dm.settings") == []


def test_a_sub_folder_has_the_project_and_the_settings_of_its_owner(site, monkeypatch):
    create_project(site.folder, example=False)
    (site.folder / ".env.dev").write_text("DWH_WORKERS=7")
    monkeypatch.delenv("DWH_PROJECT")
    monkeypatch.chdir(site.folder / "sql/sample")
    settings = Settings.load()
    assert (settings.project, settings.home, settings.workers) == (site.folder, site.folder / ".dwh", 7)
    monkeypatch.setattr("os.geteuid", lambda: site.folder.stat().st_uid + 1)
    assert Settings.load().project == site.folder / "sql/sample"
