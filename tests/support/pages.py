"""The fixtures `browser` and `page`, which every system test may ask for."""

from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect

from browser import chromium, find_chromium

from . import needs

expect.set_options(timeout=30_000)
PHONE = {"width": 320, "height": 640}


@pytest.fixture(scope="module")  # Playwright holds the thread's event loop while it is open
def browser():
    if not find_chromium():
        needs.absent("chromium is not on PATH")
    with chromium("--host-resolver-rules=MAP other.test 127.0.0.1", "--no-proxy-server") as made:
        yield made


@contextmanager
def watched_page(browser, **options):
    """It fails the test on a script's error, a breach of the CSP, or a request to elsewhere."""
    troubles = []

    def logged(line):
        if line.type == "error" and not line.text.startswith("Failed to load resource"):
            troubles.append(line.text)

    with closing(browser.new_page(**{"timezone_id": "UTC"} | options)) as made:
        made.on("pageerror", troubles.append)
        made.on("dialog", troubles.append)
        made.on("console", logged)
        made.on("request", lambda one: "//127.0.0.1:" in one.url or troubles.append(one.url))
        yield made
    assert troubles == []


@pytest.fixture
def page(browser):
    with watched_page(browser) as made:
        yield made


def give_token(page, token):
    """Answers the page's question, whether it asks in order to read or to change something."""
    page.get_by_label("Token", exact=True).fill(token)
    page.keyboard.press("Enter")
