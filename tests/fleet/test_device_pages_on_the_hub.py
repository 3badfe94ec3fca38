"""A hub shows a device, and offers nothing that only its gateway can do."""

import os
import sys

from playwright.sync_api import expect

from support.pages import browser, page  # noqa: F401
from support.served import address_in, client

TOKEN = "a-token-for-this-hub-alone"


def test_a_hub_shows_a_device_and_refuses_changes(fleet, north, site, page):  # noqa: F811
    north.count(0, 30)
    north.seal()
    north.sync()
    command = [sys.executable, "-m", "grainwire", "serve", "--data", fleet.url, "--http"]
    environment = os.environ | {"GRAINWIRE_HTTP_TOKEN": TOKEN}
    url = address_in(site.start(*command, "127.0.0.1:0", env=environment).expect("ready"))
    with client(url + "/api/v1", TOKEN) as api:
        for method, path in (
            ("PATCH", "devices/north-board"),
            ("DELETE", "devices/north-board"),
            ("POST", "devices/north-board/replacement"),
            ("GET", "announced"),
            ("POST", "announced"),
            ("GET", "alerts"),
        ):
            answer = api.request(method, path)
            assert (answer.status_code, "gateway" in answer.json()["error"]) == (400, True)
    for view, words in (
        ("device/north-board", "on the page of its gateway, north"),
        ("alerts", "Each gateway has its own"),
        ("health", "This is a fleet's hub"),
        ("adding", "grainwire sync"),
    ):
        page.goto(f"{url}/#/{view}")
        expect(page.locator("main")).to_contain_text(words)
        assert page.locator("main :is(button, input)").count() == 0
