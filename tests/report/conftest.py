import pytest

from contextsage import ProvenanceStore
from tests.browsing import DESKTOP, browser, watch
from tests.store.builders import KEY

__all__ = ["browser"]


@pytest.fixture
def store(tmp_path):
    """With the key of the records that are made by hand."""
    with ProvenanceStore(tmp_path / "provenance.db", key=KEY) as store:
        yield store


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report from a file. Any other request, error or pop-up fails the test."""
    context, watched = browser.new_context(viewport=DESKTOP, offline=True), []

    def show(html):
        path = tmp_path / f"report-{len(watched)}.html"
        path.write_text(html, encoding="utf-8")
        page = context.new_page()
        show.surprises = watch(page, path.as_uri())
        watched.append(show.surprises)
        page.goto(path.as_uri())
        return page

    yield show
    context.close()
    assert not any(watched)
