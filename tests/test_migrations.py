import re

import pytest

from dwh_assets.catalog.table import WarehouseTable
from dwh_assets.project import Project
from dwh_assets.schema.drift import differences
from resources.errors import DwhError, UsageError
from tests import shop


def add(site, name, text):
    (site.folder / "sql/migrations/greenplum" / name).write_text(text)


def test_an_empty_database_migrates_to_what_the_table_files_say(site):
    site.migrate()
    project = Project.open()
    tables = project.catalog.of_kind(WarehouseTable)
    with project.engines.warehouse.session() as session:
        assert list(differences(session, tables)) == []
    found = site.rows(
        "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname IN ('stg', 'ods', 'dim', 'fact', 'dm')"
    )
    assert {name for (name,) in found} == {table.name for table in tables}


def test_two_processes_apply_each_migration_once_and_in_order(site):
    shop.create(site)
    add(site, "0010_second.sql", "INSERT INTO public.log VALUES ('{{1},{2}}')")
    add(site, "0002_first.sql", "CREATE TABLE public.log (n text); SELECT pg_sleep(1)")
    processes = [site.start("migrate") for _ in range(2)]
    printed = "".join(process.communicate()[0] for process in processes)
    assert re.findall("Applied (.*)", printed) == ["greenplum/0002_first.sql", "greenplum/0010_second.sql"]
    assert [process.returncode for process in processes] == [0, 0]
    assert site.rows("SELECT n FROM public.log") == [("{{1},{2}}",)]


def test_an_edited_migration_is_refused(site):
    shop.create(site)
    add(site, "0001_tables.sql", "SELECT 1")
    for command in (site.migrate, site.run):
        with pytest.raises(UsageError, match=r"0001_tables\.sql was edited after it was applied"):
            command()


def test_a_migration_that_fails_changes_nothing(site):
    shop.create(site)
    add(site, "0002_broken.sql", "CREATE TABLE public.half (n int); SELECT 1 / 0")
    with pytest.raises(DwhError, match=r"0002_broken\.sql failed, and changed nothing: .*division by zero"):
        site.migrate()
    assert site.value("SELECT to_regclass('public.half')") is None
    with pytest.raises(UsageError, match=r"lacks migration greenplum/0002_broken\.sql"):
        site.run()
