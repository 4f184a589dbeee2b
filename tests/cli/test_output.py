"""What the commands print leads to the cause."""

import re
import sys
from importlib.metadata import version

import pytest

from dwh_assets.cli.app import run
from dwh_assets.cli.query import show_query
from dwh_assets.cli.runner import Runner
from dwh_assets.cli.status import show_status
from dwh_assets.project import Project
from resources.errors import UsageError
from tests import shop


def test_a_first_load_that_breaks_is_one_run_and_one_error(site, capsys):
    shop.create(site)
    site.write("ods.items", shop.table_file(shop.TABLES["ods__items"] + " WHERE no_such_function(line)"))
    assert Runner.open().sync() == 1
    printed = capsys.readouterr()
    assert len(re.findall("^Run ", printed.out, re.MULTILINE)) == 1
    error, rest = printed.err.splitlines()
    assert "no_such_function" in error
    assert "1 table downstream" in rest
    assert site.value("SELECT count(*) FROM ods.orders") == 20


def test_each_sync_names_a_held_day_once_whichever_run_held_it(loaded_shop, capsys):
    site = loaded_shop
    for change in ("UPDATE items SET price = -1 WHERE order_id = 1", "UPDATE orders SET quantity = '2' WHERE id = 20"):
        site.source(change)
        assert Runner.open().sync() == 1
        assert capsys.readouterr().err.count(f"ods.items, {shop.DAY[0]}: 2 rows fail price_is_not_negative") == 1


def test_status_lists_the_tables_layer_by_layer(site, capsys):
    shop.create(site)
    show_status(Project.open())
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:]]
    assert names == ["stg.items", "stg.orders", "ods.items", "ods.orders", "dm.daily"]


@pytest.mark.parametrize("command", ["status", "report", "sync"])
def test_a_command_in_the_wrong_folder_says_so_and_leaves_nothing_there(command, tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"DWH_PROJECT": str(tmp_path)})
    with pytest.raises(UsageError, match="has no project and no demo"):
        run([command])
    assert list(tmp_path.iterdir()) == []


def test_a_terminal_gets_whole_values_however_wide_the_rows(site, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for count, lines in ((2, 1), (15, 15)):
        show_query("SELECT " + ", ".join(f"1234567.89 AS revenue_{n}" for n in range(count)), False, False)
        printed = capsys.readouterr().out
        assert printed.count("1234567.89") == count
        assert sum("1234567.89" in line for line in printed.splitlines()) == lines


def test_the_version_is_the_packages(capsys):
    with pytest.raises(SystemExit, match="0"):
        run(["--version"])
    assert capsys.readouterr().out == f"dwh {version('dwh-assets')}\n"
