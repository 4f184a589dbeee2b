"""The manual's commands exist and do what it says, and its links lead somewhere. The tutorial has a test of its own."""

import csv
import io
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer.main

from dwh_assets.cli.app import app, run
from resources.embedded.postgres import EmbeddedPostgres
from resources.settings import variables
from tests.site import ROOT

README, COMMANDS, OWN_PROJECT = ROOT / "README.md", ROOT / "docs/commands.md", ROOT / "docs/own-project.md"
PAGES = [README, ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
DWH = typer.main.get_command(app)
# A ticket of two segments, of which one can fall to -1 while its flight's revenue stays above zero.
REFUNDABLE = """
SELECT ticket_no, flight_id, price + 1 FROM (
    SELECT *, count(*) OVER (PARTITION BY ticket_no) AS legs, count(*) OVER (PARTITION BY flight_id, fare_conditions) AS sold
    FROM bookings.segments
) AS s WHERE legs = 2 AND sold > 1 ORDER BY 1, 2 LIMIT 1
"""
# The other segment gains the amount, so that the booking still adds up.
REFUND = (
    "UPDATE bookings.segments SET price = price + CASE WHEN flight_id = %s THEN -1 ELSE 1 END * %s WHERE ticket_no = %s"
)


def shell_lines(page):
    blocks = (text for language, text in FENCED.findall(page.read_text()) if language in ("sh", "console", "text"))
    return [line.removeprefix("$ ") for block in blocks for line in block.splitlines()]


def commands(page):
    """The arguments of each `dwh` that can run here, with the exit status that the page gives."""
    lines = (line for line in shell_lines(page) if line.startswith("dwh ") and not line.startswith("dwh dev"))
    return [(shlex.split(line, comments=True)[1:], int("exits 1" in line.lower())) for line in lines]


ABOUT_THE_DEMO = [page for page in PAGES if commands(page) and page.stem not in ("README", "own-project", "tutorial")]


def dwh(*arguments):
    """In this process, which has Dagster imported already. Returns the exit status."""
    with pytest.raises(SystemExit) as ended:
        run(list(arguments))
    return ended.value.code


@pytest.mark.parametrize("page", ABOUT_THE_DEMO, ids=lambda page: page.name)
def test_a_pages_commands_run_on_the_demo(page, demo):
    ticket = None
    for arguments, status in commands(page):
        if arguments[0] == "accept":
            # The page's day stands for one that is held.
            [(ticket, flight, amount)] = demo.source(REFUNDABLE)
            demo.source(REFUND, flight, amount, ticket)
            assert dwh("sync", "--select", "+ods.segments") == 1
            [(_, day)] = demo.days("held")
            arguments = [re.sub(r"^\d{4}-\d\d-\d\d$", str(day), argument) for argument in arguments]
        if arguments != ["demo"]:
            assert dwh(*arguments) == status, arguments
    assert demo.days("held") == set()
    if ticket:
        assert demo.value("SELECT count(*) FROM fact.flight_sales WHERE price < 0") == 1


def test_the_commands_of_your_own_project_load_a_source(site, monkeypatch):
    site.source((ROOT / "tests/projects/shop.sql").read_text())
    monkeypatch.chdir(site.folder)
    monkeypatch.delenv("DWH_PROJECT")
    # `--env` sets it, and this has it restored.
    monkeypatch.setenv("DWH_ENV", "dev")
    for line in shell_lines(OWN_PROJECT):
        program, *arguments = shlex.split(line, comments=True)
        if program == "dwh":
            assert dwh(*arguments) == 0, line
        elif program == "cd":
            monkeypatch.chdir(*arguments)
        elif program == "$EDITOR":
            # The environment has the settings already.
            assert Path(*arguments).is_file()
        else:
            subprocess.run(["bash", "-ec", line], check=True)
    assert site.rows("SELECT sum(price) FROM ods.items") == site.source("SELECT sum(price) FROM items")


def test_the_readmes_commands_spoil_a_day_show_it_and_mend_it(demo, capsys):
    def said(arguments, status=0):
        capsys.readouterr()
        assert dwh(*arguments) == status
        return capsys.readouterr()

    home = demo.folder / ".dwh"
    query, inject, spoiled_sync, report, mend, sync, stop = (arguments for arguments, _ in commands(README))
    negative = "SELECT count(*) FROM {}.segments WHERE price < 0"

    assert len(list(csv.DictReader(io.StringIO(said(query).out)))) == 5

    said(inject)
    assert demo.source(negative.format("bookings")) != [(0,)]
    warned = said(spoiled_sync, status=1).err
    [(table, day)] = demo.days("held")
    assert f"{table}, {day}" in warned
    assert demo.value(negative.format("ods")) == 0

    (home / "report.html").unlink(missing_ok=True)
    assert "report.html" in said(report).out
    [(reason,)] = demo.rows("SELECT check_name FROM dq.results WHERE status = 'failed' AND day = %s", day)
    assert reason in (home / "report.html").read_text()

    said(mend)
    said(sync)
    assert demo.days("held") == demo.days("waiting") == set()
    assert demo.rows("SELECT sum(price) FROM ods.segments WHERE NOT deleted_ind") == demo.source(
        "SELECT sum(price) FROM bookings.segments"
    )

    said(stop)
    assert not EmbeddedPostgres(home).is_running()


def prose(page):
    return FENCED.sub("", page.read_text())


def options_of(command):
    return {name for parameter in command.params for name in parameter.opts if name.startswith("--")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_command_line_takes_each_command_that_a_page_gives(page):
    for line in shell_lines(page):
        if found := re.search(r"(?:^| )dwh ((?:(?!--env\b)[^|>])*)", line):
            name, *arguments = shlex.split(found[1], comments=True)
            DWH.commands[name].make_context(name, arguments)
    for name, rest in re.findall(r"`dwh ([a-z][a-z-]*)([^`]*)`", prose(page)):
        assert set(OPTION.findall(rest)) <= options_of(DWH.commands[name]) | options_of(DWH), name + rest


def test_the_reference_names_every_command_option_and_setting_and_no_other():
    text = COMMANDS.read_text()
    named = {}
    for name, synopsis in re.findall(r"^\| `dwh ([a-z-]+)([^|]*)", text, re.MULTILINE):
        named.setdefault(name, set()).update(OPTION.findall(synopsis))
    assert named == {name: options_of(command) for name, command in DWH.commands.items()}
    assert set(OPTION.findall(text)) == {"--help", *options_of(DWH)}.union(*named.values())
    settings = re.findall(r"`(DWH_[\w<>]+)`", "".join(re.findall(r"^\| `DWH_[^|]*", text, re.MULTILINE)))
    assert sorted(settings) == sorted([*variables(), "DWH_<SOURCE>_DSN", "DWH_ALERTS_<OWNER>"])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
