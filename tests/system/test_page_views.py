"""Grains, the map, goals and the quarantine in Chromium, and what every view does in an outage."""

import re
import sys
from contextlib import closing

import pytest
from playwright.sync_api import expect

from grainwire import Robot, SpatioTemporalMemory, Store, encode
from support.desk import Desk
from support.pages import PHONE, give_token, watched_page
from support.served import START_MS, add_past, address_in
from support.site import Site, wait_for

BOXES = 300
READING = {"type": "observation", "observer_id": "probe", "observer_type": "t", "object": "1"}
READING |= {"created_at": START_MS}


def add_memories(data):
    start = START_MS / 1000
    with SpatioTemporalMemory(data) as memory:
        for number in range(BOXES):
            memory.add(f"box {number}", number % 20, number // 20, timestamp=start + number)
        for text in ("red cup", "blue cup"):
            memory.add(text, 60, 40, timestamp=start + 86_400)
        memory.add("a ladder", 1, 1, timestamp=start, frame="attic")
        memory.add_poses([(start + second, second, -2, 0) for second in range(20)])


def add_goals(data):
    def grasp():
        with SpatioTemporalMemory(data) as memory:
            memory.add("a wet grip", 0, 0, frame="attic")
        raise RuntimeError("it slipped")

    def dash():
        robot.observe("speed", 3, unit="m/s")

    with Robot(data, "arm") as robot:
        robot.rule("Never faster than 1 m/s", limit="speed <= 2")
        robot.goal("Put out the fire", priority=1, deadline="2099-01-01T10:00:00Z")
        done, pending = robot.goal("Open the door"), robot.goal("Find the key")
        done.satisfy(robot.rule("Mind the door").address)
        robot.goal("Leave", after=[done, pending])
        robot.goal("Pick", workflow=robot.workflow("pick", [grasp])).run()
        dropped = robot.goal("Dance").current
        robot.run(robot.workflow("dash", [dash]))
    with Robot(data, "rover") as robot, Store(data) as store:
        store.contradict(dropped)
        for number in range(105):
            robot.goal(f"Errand {number}")


def refuse(data, *sensors, enrolled=True):
    desk = Desk(data, enrolled)
    with desk.folder:
        if not enrolled:
            desk.enrol("meter", b"metermet", link=None)
        for sensor in sensors:
            fields = READING | {"observer_id": sensor, "namespace": "agent:x"}
            desk.reception.receive_plain("meter", encode(fields))
        desk.committer.commit()


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("views"))) as site:
        for add in (add_past, add_memories, add_goals):
            add(site.data)
        refuse(site.data, "first", "second", enrolled=False)
        yield site


@pytest.fixture(scope="module")
def url(place):
    command = [sys.executable, "-m", "grainwire", "serve", "--data", "data", "--http"]
    return address_in(place.start(*command, "127.0.0.1:0", cwd=place.path).expect("ready")) + "/"


def test_every_view_recovers_from_an_outage_whose_banner_stays_in_sight(page, url):
    page.clock.install()
    page.goto(url + "#/grains")
    expect(page.locator("tbody tr")).to_have_count(50)
    page.route("**/api/**", lambda route: route.abort())
    page.clock.fast_forward(10_000)
    expect(page.locator("#stale")).to_contain_text("What you see is from")
    page.mouse.wheel(0, 600)
    expect(page.locator("#stale")).to_be_in_viewport()
    page.unroute("**/api/**")
    for view, words in {
        "quarantine": "another namespace",
        "map": "red cup",
        "goals": "Put out the fire",
        "grains?type=goal": "Errand",
    }.items():
        page.route("**/api/**", lambda route: route.abort())
        page.goto(f"{url}#/{view}")
        expect(page.locator("main [role=alert]")).to_contain_text("does not answer")
        page.unroute("**/api/**")
        page.clock.fast_forward(2000)
        expect(page.locator("main")).to_contain_text(words)
        expect(page.locator("main [role=alert]")).to_have_count(0)


def test_open_bytes_stay_with_their_reading_and_a_change_asks_for_the_token(page, url, place):
    page.goto(url + "#/quarantine")
    expect(page.locator("main")).to_contain_text(f"quarantine replay --data {place.data}")
    page.locator("tr", has_text="meter / second").locator("summary").click()
    refuse(place.data, "third")
    page.get_by_role("button", name="Check again").click()
    give_token(page, "wrong")
    expect(page.get_by_role("dialog")).to_contain_text("not the right one")
    give_token(page, place.cli("token"))
    expect(page.locator("#said")).to_contain_text("Still invalid, of all devices: 3")
    expect(page.locator("tbody tr")).to_have_count(3)
    expect(page.locator("tr:has([open])")).to_contain_text("meter / second")


def test_grains_by_a_short_address_and_by_words_with_a_type_and_back(page, url):
    page.goto(url + "#/grains?device=cellar")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("main")).to_contain_text("The newest 100 of 18,000 grains of cellar")
    row = page.locator("tbody tr").nth(80)
    row.scroll_into_view_if_needed()
    start, scrolled = row.locator(".mono").inner_text(), page.evaluate("scrollY")
    row.get_by_role("link").click()
    expect(page.get_by_text("Intact")).to_be_visible()
    page.go_back()
    expect(row).to_be_in_viewport()
    assert page.evaluate("scrollY") == scrolled

    words = page.get_by_label("Words, or an address")
    words.fill(start)
    words.press("Enter")
    expect(page.locator("main")).to_contain_text("The upgraded grain")
    page.goto(f"{url}#/grains/{start}")
    expect(page.get_by_text("Intact")).to_be_visible()
    page.goto(url + "#/grains?search=deadbeef")
    expect(page.locator("h2")).to_have_text("No grains")
    words.fill("fire")
    page.get_by_label("Type").select_option("goal")
    expect(page.locator("tbody tr")).to_have_text([re.compile("Put out the fire")])


def test_the_map_follows_a_search_and_keeps_its_place(page, url):
    page.goto(url + "#/map")
    found, marks = page.locator(".found"), page.locator("svg .observation")
    expect(page.locator(".legend")).to_contain_text("path")

    def search(words, answer):
        page.get_by_label("Search the memory").fill(words)
        page.keyboard.press("Enter")
        expect(found).to_contain_text(answer)

    search("box", f"The best 100 of {BOXES} results")
    search("cup", "2 results")
    expect(page.locator("svg .count")).to_have_text("×2")
    marks.last.click(force=True)
    expect(page.locator(".chosen li")).to_have_count(2)
    page.get_by_role("button", name="Zoom in").click()
    page.locator(".ground svg").press("ArrowLeft")
    expect(page).to_have_url(re.compile(r"at=59\.\d+.*chosen=60"))
    x = marks.last.get_attribute("cx")
    page.reload()
    expect(page.locator(".chosen li")).to_have_count(2)
    assert float(marks.last.get_attribute("cx")) == pytest.approx(float(x), abs=0.01)
    search("ladder", "Nothing matches")
    found.get_by_role("link", name="attic").click()
    expect(found).to_contain_text("a ladder")

    page.goto(url + "#/map")
    page.get_by_label("From", exact=True).fill("2026-01-16")
    page.get_by_label("To", exact=True).fill("2026-01-16")
    expect(page).to_have_url(re.compile("until=2026-01-17T00"))
    expect(marks).to_have_count(2)
    thinned = page.request.get(url + "api/v1/map?limit=10&until=2026-01-16").json()
    assert f"box {BOXES - 1}" in [thing["text"] for thing in thinned["things"]]


def test_on_a_phone_a_pinch_zooms_in_place_and_a_tap_shows_its_text(browser, url):
    with watched_page(browser, viewport=PHONE, has_touch=True) as page:
        page.goto(url + "#/map?search=cup&at=60,40,10")
        mark = page.locator("svg .observation").last
        expect(mark).to_be_attached()
        page.locator(".ground").scroll_into_view_if_needed()  # a mark is replaced at each redraw
        before = wait_for(mark.bounding_box)
        x, y = before["x"] + before["width"] / 2, before["y"] + before["height"] / 2
        fingers = page.context.new_cdp_session(page)
        for kind, spread in (("Start", [20]), ("Move", [40]), ("Move", [60]), ("End", [])):
            points = [{"x": x + side * by, "y": y} for by in spread for side in (-1, 1)]
            fingers.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )
        expect(page).to_have_url(re.compile(r"at=[^&]*%2C30\b"))
        assert mark.bounding_box() == pytest.approx(before, abs=1)
        page.touchscreen.tap(x, y)
        expect(page.locator(".chosen")).to_be_in_viewport(ratio=0.99)
        for control in page.locator("nav a, .controls input").all():
            box = control.bounding_box()
            assert box["x"] >= 0 and box["x"] + box["width"] <= PHONE["width"]


def test_goals_come_by_urgency_with_their_facts(page, url):
    page.goto(url + "#/goals")
    cards = page.locator("section.card:not([aria-label=Breaches])")
    expect(cards.first).to_contain_text(re.compile(r"1 m/s \(speed <= 2\).*For arm.*gateway only"))
    expect(cards.nth(1)).to_contain_text(re.compile("fire.*arm.*Deadline 2099-01-01 10:00"))
    expect(cards).to_have_count(1 + 100)
    page.get_by_role("button", name="Show more of 11").click()
    expect(page.locator("main")).to_contain_text("waits for “Find the key” · after “Open the door”")
    page.get_by_label("Robot").select_option("arm")
    expect(cards).to_have_count(1 + 6)
    page.get_by_role("link", name="Dance").click()
    expect(page.locator(".trace")).to_contain_text("Dance: withdrawn")
    page.go_back()
    page.get_by_role("link", name="Pick").click()
    expect(page.locator(".trace .pill.problem")).to_have_text(["goal", "run", "step"])
    expect(page.locator("section", has_text="Around the failure")).to_contain_text("saw a wet grip")


def test_a_breach_stands_among_the_goals_and_leads_to_its_reading(page, url):
    page.goto(url + "#/goals")
    page.get_by_label("Breaches").get_by_role("link", name="speed read 3 m/s").click()
    expect(page.locator(".trace .pill.problem")).to_have_count(1)
    expect(page.locator(".trace")).to_contain_text(re.compile("observed speed.*rule"))
