import shutil

import pytest
from playwright.sync_api import sync_playwright

from dwh_assets.project import Project
from dwh_assets.report.page import write_report
from tests.report.shop import open_shop


@pytest.fixture
def shop(site):
    return open_shop(site)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def look_at_report(site, browser):
    """Writes the report and opens it offline. A request, a script's error or a dialog fails the test."""
    path, trouble = site.folder / "report.html", []
    page = browser.new_page(offline=True)
    page.set_default_timeout(120_000)
    page.on("request", lambda request: request.url.startswith((path.as_uri(), "data:")) or trouble.append(request.url))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))

    def look():
        write_report(Project.open(), path)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        return page

    yield look
    page.close()
    assert trouble == []
