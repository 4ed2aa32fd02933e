"""Drives Chromium, and checks what every page must be: accessible, narrow enough and printable."""

import io
import os
import shutil
import unicodedata

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

DESKTOP, PHONE = {"width": 1240, "height": 900}, {"width": 390, "height": 800}
MARKUP = (
    "</script></pre></title><!--<script>document.title='run'</script>"
    '"\'><img src="missing.png" onerror="alert(1)">{{ 7 * 7 }}&amp;'
)

_OUTSIDE = """() => [...document.querySelectorAll("main *")]
    .filter((one) => one.checkVisibility() && one.getBoundingClientRect().right > innerWidth + 1)
    .map((one) => one.outerHTML.slice(0, 80))"""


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


def watch(page, home):
    """Gives a list that gains each request outside `home`, and each error or pop-up."""
    surprises = []
    page.on("request", lambda sent: sent.url.startswith(home) or surprises.append(sent.url))
    page.on("console", lambda message: surprises.append(message.text))
    page.on("pageerror", lambda error: surprises.append(error.message))
    page.on("dialog", lambda dialog: (surprises.append(dialog.message), dialog.dismiss()))
    return surprises


def list_barriers(page):
    """Lists what axe-core finds, of any weight, and whatever reaches past the screen's edge."""
    # Left to itself, axe would fetch the style sheets, which the page's policy forbids.
    options = {"preload": False, "resultTypes": ["violations"]}
    found = Axe().run(page, options=options).response["violations"]
    barriers = [(one["id"], one["nodes"][0]["html"][:120]) for one in found]
    return barriers + page.evaluate(_OUTSIDE)


def print_to_text(page, paper):
    """Gives the text on the pages of a PDF, without spaces, since lines break anywhere."""
    sheets = PdfReader(io.BytesIO(page.pdf(format=paper))).pages
    for number, sheet in enumerate(sheets, 1):
        assert f"{number}of{len(sheets)}" in squeeze(sheet.extract_text())
    texts = (squeeze(one.extract_text()) for one in sheets)
    return "".join(
        text.replace(f"{number}of{len(sheets)}", "") for number, text in enumerate(texts, 1)
    )


def squeeze(text):
    return "".join(unicodedata.normalize("NFKC", text).split())
