import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from contextsage import ProvenanceStore
from tests.store.builders import KEY


@pytest.fixture
def store(tmp_path):
    """With the key of the records that are made by hand."""
    with ProvenanceStore(tmp_path / "provenance.db", key=KEY) as store:
        yield store


# Playwright's sync API holds this thread's event loop, so it must stop before async tests run.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report from a file. Any other request, error or pop-up fails the test."""
    context = browser.new_context(viewport={"width": 1240, "height": 900}, offline=True)
    path, surprises = tmp_path / "report.html", []

    def show(html):
        path.write_text(html, encoding="utf-8")
        page = context.new_page()
        page.on("request", lambda sent: sent.url == path.as_uri() or surprises.append(sent.url))
        page.on("console", lambda message: surprises.append(message.text))
        page.on("pageerror", lambda error: surprises.append(error.message))
        page.on("dialog", lambda dialog: (surprises.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        return page

    show.surprises = surprises
    yield show
    context.close()
    assert surprises == []
