"""The page over a whole fleet, behind the hub's token."""

import os
import sys

from playwright.sync_api import expect

from grainwire import Robot
from support.pages import browser, give_token, page  # noqa: F401
from support.served import address_in

TOKEN = "a-token-for-the-hub"


def test_every_tab_loads_and_the_hubs_url_stays_secret(fleet, north, site, page):  # noqa: F811
    with Robot(north.data, "rover") as robot:
        robot.goal("Patrol")
    north.count(0, 30)
    north.seal()
    north.sync()
    command = [sys.executable, "-m", "grainwire", "serve", "--data", fleet.url]
    server = site.start(
        *command, "--http", "0.0.0.0:0", env=os.environ | {"GRAINWIRE_HTTP_TOKEN": TOKEN}
    )
    page.goto(address_in(server.expect("ready")))
    expect(page.locator("main")).to_contain_text("GRAINWIRE_HTTP_TOKEN")
    give_token(page, TOKEN)
    expect(page.locator("#connection")).to_have_text("Fleet hub")
    for tab in page.locator("nav a").all():
        tab.click()
        view = page.locator(f".view.{tab.inner_text().lower()}")
        expect(view.locator(".card:visible").first).to_be_visible()
        expect(page.locator("main [role=alert]")).to_have_count(0)
        assert fleet.url not in view.inner_text() and "Check again" not in view.inner_text()
    page.get_by_role("link", name="Goals", exact=True).click()
    page.get_by_role("link", name="Patrol").click()
    expect(page.locator("main")).to_contain_text("--data HUB_URL")
    expect(page.locator(".trace")).to_contain_text("Patrol: active")
