"""The README's commands do what it says, and the manual's links lead somewhere."""

import csv
import io
import os
import re
import shlex

import pytest

from resources.embedded_postgres import EmbeddedPostgres
from tests.site import ROOT, Site

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def newcomer(tmp_path, monkeypatch):
    """An empty folder and no settings."""
    for name in [name for name in os.environ if name.startswith("DWH_")]:
        monkeypatch.delenv(name)
    yield Site(tmp_path, "", "")
    EmbeddedPostgres(tmp_path / ".dwh").stop()


def readme_commands():
    blocks = [text for language, text in FENCED.findall((ROOT / "README.md").read_text()) if language == "sh"]
    lines = [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]
    return [line[1:] for line in lines if line[:1] == ["dwh"] and line[1] != "dev"]


def test_the_readmes_commands_spoil_a_day_show_it_and_mend_it(newcomer):
    home = newcomer.folder / ".dwh"
    server = EmbeddedPostgres(home)
    newcomer.dwh("demo", "--days", 4, "--bookings-per-day", 10)
    newcomer.source_dsn, newcomer.warehouse_dsn = server.dsn("demo"), server.dsn("warehouse")
    query, inject, spoiled_sync, report, mend, sync, stop = readme_commands()
    negative = "SELECT count(*) FROM {}.segments WHERE price < 0"

    assert len(list(csv.DictReader(io.StringIO(newcomer.dwh(*query).stdout)))) == 5

    newcomer.dwh(*inject)
    assert newcomer.source(negative.format("bookings")) != [(0,)]
    said = newcomer.dwh(*spoiled_sync, status=1).stderr
    [(table, day)] = newcomer.days("held")
    assert table in said
    assert str(day) in said
    assert newcomer.value(negative.format("ods")) == 0

    (home / "report.html").unlink(missing_ok=True)
    assert "report.html" in newcomer.dwh(*report).stdout
    [(reason,)] = newcomer.rows("SELECT check_name FROM dq.results WHERE status = 'failed' AND day = %s", day)
    assert reason in (home / "report.html").read_text()

    newcomer.dwh(*mend)
    newcomer.dwh(*sync)
    assert newcomer.days("held") == newcomer.days("waiting") == set()
    assert newcomer.rows("SELECT sum(price) FROM ods.segments WHERE NOT deleted_ind") == newcomer.source(
        "SELECT sum(price) FROM bookings.segments"
    )

    newcomer.dwh(*stop)
    assert not server.is_running()


def prose(page):
    return FENCED.sub("", page.read_text())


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
