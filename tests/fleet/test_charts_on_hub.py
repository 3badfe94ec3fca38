"""A hub's charts show its gateways' corrections, and offer none of their own."""

import sys

from playwright.sync_api import expect

from support.commands import succeed
from support.pages import browser, give_token, page  # noqa: F401
from support.season import DAY, MARCH, MINUTE, Plot, each
from support.served import address_in, client

TOKEN = "a-token-of-the-hub-that-is-long-enough"


def test_a_hub_draws_and_downloads_but_does_not_correct(fleet, north, site, page, monkeypatch):  # noqa: F811
    house = Plot(north.folder, "house")
    house.record("door", each(MINUTE, ["open"] * 30 + ["shut"] * 70), "door", "")
    house.record("meter", each(MINUTE, range(100)), "energy", "Wh", seal=True)
    succeed(north.data, "sensor", "calibrate", "house/meter", "--scale", "2")
    north.sync()
    monkeypatch.setenv("GRAINWIRE_HTTP_TOKEN", TOKEN)
    command = [sys.executable, "-m", "grainwire", "serve", "--data", fleet.url]
    url = address_in(site.start(*command, "--http", "0.0.0.0:0").expect("ready"))

    page.goto(f"{url}/#/charts?device=house&span={DAY}&end={MARCH + DAY}")
    give_token(page, TOKEN)
    expect(page.locator(".readout")).to_contain_text(["open for 30 min", "100 readings · +198 Wh"])
    meter = page.get_by_role("article", name="house / meter")
    expect(meter).to_contain_text("Calibrated × 2 for all time")
    for name in ("Daily figures", "Select a span", "Download CSV"):
        meter.get_by_role("button", name=name).click()
    expect(meter.locator("tbody")).to_contain_text("2026-03-27198")
    expect(page.locator("#said")).to_contain_text("Downloaded 100 rows.")
    for name in ("Undo", "Calibrate", "Discard", "Kind and range"):
        assert meter.get_by_role("button", name=name).count() == 0

    with client(f"{url}/api/v1", TOKEN) as api:
        (made,) = api.get("corrections").json()["corrections"]
        for path in ("corrections?action=discard&observer=meter", f"corrections/{made['id']}/undo"):
            assert "on its own gateway" in api.post(path).json()["error"]
