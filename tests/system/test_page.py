"""The page in a real Chromium, on a real gateway."""

import re
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from browser import find_firefox, firefox
from support import needs
from support.pages import PHONE
from support.served import GAP, MARKUP, SECONDS, SPIKE_AT, START_MS, furnished, serving
from support.site import Site, counting, wait_for

PAST = f"#/charts?device=cellar&span={SECONDS * 1000}&end={START_MS + SECONDS * 1000}"
# After what a view has asked for, and two frames.
SETTLED = """fetch("api/v1/sensors").then(() =>
  new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))))"""
# For each column of the canvas, the highest row that has the line's colour, or null.
INK = """(canvas) => {
  const { width, height } = canvas;
  const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
  const inked = (at) => data[at + 3] > 60 && data[at + 2] > data[at] + 60;
  const rows = [...Array(height).keys()];
  return [...Array(width).keys()].map((x) => rows.find((y) => inked(4 * (y * width + x))) ?? null);
}"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("page"))) as site:
        yield furnished(site) + "/"


def test_from_an_empty_gateway_to_a_live_chart_and_a_lost_connection(site, page):
    gateway, url = serving(site)
    page.goto(url)
    expect(page.get_by_text("Add your first board")).to_be_visible()
    expect(page.locator("main")).to_contain_text(f"--link {site.url}")
    config = site.enrol("first")
    expect(page.get_by_role("article", name="first")).to_contain_text("Never heard")
    site.board(config, counting(3)).finish()
    expect(page.get_by_role("article", name="first")).to_contain_text("Online")
    page.locator(".sensors a").click()
    expect(page.locator(".readout")).to_have_text("3 readings · 0 to 2")
    site.board(config, counting(2, first=7)).finish()
    expect(page.locator(".readout")).to_contain_text("5 readings · 0 to 8")
    gateway.stop()
    expect(page.locator("#stale")).to_contain_text("does not answer")


def test_a_device_shows_its_trouble_and_what_to_do(page, url):
    page.goto(url)
    boiler = page.get_by_role("article", name="boiler")
    for words in ("21.50 °C", "Sensor faults1", "Check the sensor's wiring"):
        expect(boiler).to_contain_text(words)
    boiler.get_by_role("link", name="1", exact=True).click()
    expect(page.locator("article")).to_contain_text("Give the sensor another namespace")


def test_a_gap_is_drawn_as_a_gap_and_a_spike_survives(page, url):
    page.goto(url + PAST)
    expect(page.locator(".readout")).to_have_text("18,000 readings · 10 to 99 °C · 1 gap, shaded")
    tops = page.locator("canvas").evaluate(INK)
    inked = [x for x, top in enumerate(tops) if top is not None]
    second = {x: (x - inked[0]) / (inked[-1] - inked[0]) * SECONDS for x in range(len(tops))}
    blank = [second[x] for x in range(inked[0], inked[-1]) if tops[x] is None]
    assert [blank[0], blank[-1]] == pytest.approx([GAP.start, GAP.stop], abs=100)
    highest = min(inked, key=tops.__getitem__)
    assert second[highest] == pytest.approx(SPIKE_AT, abs=100) and tops[highest] < 30


def test_zooming_down_to_one_reading_and_into_its_bytes(page, url):
    page.goto(url + PAST)
    readout, shown = page.locator(".readout"), page.locator(".shown")
    expect(readout).to_contain_text("18,000 readings")
    box = page.locator(".u-over").bounding_box()
    for share, press in ((0.7, page.mouse.down), (0.8, page.mouse.up)):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + 50, steps=3)
        press()
    expect(shown).to_contain_text(re.compile(r"13:5\d:\d\d to 14:2\d"))
    before = shown.inner_text()
    page.locator(".area").press("ArrowLeft")
    expect(shown).not_to_have_text(before)

    page.goto(f"{url}#/charts?device=cellar&span=2000&end={START_MS + SPIKE_AT * 1000 + 1000}")
    expect(shown).to_contain_text("14:09:59.000 to 14:10:01.000")
    page.locator(".area").press("+")
    expect(shown).to_contain_text("14:09:59.500 to 14:10:00.500")
    page.locator(".u-over").click()
    expect(readout).to_have_text("2026-01-15 14:10:00.000 · 99 °C · Inspect")
    readout.get_by_role("link").click()
    expect(page.locator("h1")).to_have_text("99.0 °C")
    steps = ["The board's bytes", "The upgraded grain", "The seal", "Provenance"]
    expect(page.locator("h2")).to_have_text(steps)
    expect(page.get_by_text("Hash checked in this browser")).to_have_count(2)
    expect(page.get_by_text("Intact")).to_be_visible()
    page.locator(".fields > [data-part=object]").first.hover()
    expect(page.locator(".hex .lit")).to_have_text(b"\xa1o\xa499.0".hex(" "))


def test_a_view_that_saves_its_span_does_not_undo_a_step_to_another(page, url):
    page.goto(url + PAST)
    expect(page.locator(".readout")).to_contain_text("18,000 readings")
    page.evaluate("""async () => {
      const main = document.querySelector("script[type=module]").src;
      const { remember } = await import(new URL("route.js", main));
      location.hash = "#/goals";
      remember("charts", { span: 1000 });
    }""")
    expect(page.locator("h1")).to_have_text("Goals")


def test_the_map_by_words_and_by_time(page, url):
    page.goto(url + "#/map")
    marks, things = page.locator("svg .observation"), page.locator(".found .things")
    expect(marks).to_have_count(2)
    page.get_by_label("Search the memory").fill("oil")
    page.keyboard.press("Enter")
    expect(marks).to_have_count(1)
    expect(things).to_contain_text("oil on the floor")
    page.get_by_label("Search the memory").fill("")
    page.get_by_label("From", exact=True).fill("2026-01-15")
    page.get_by_label("Time, from").fill("10:30")
    expect(things).to_contain_text("a sign that says")
    expect(marks).to_have_count(1)
    page.reload()  # before the new view's place has been noted in the address
    marks.click()
    page.locator(".chosen").get_by_role("link").click()
    expect(page.locator("h1")).to_contain_text("a sign that says")


def test_a_goal_opens_its_trace(page, url):
    page.goto(url + "#/goals")
    expect(page.locator("li li")).to_contain_text("Light the stovefailed")
    page.get_by_role("link", name="Light the stove").click()
    expect(page.locator(".trace .hex")).to_contain_text(b"probe".hex(" "))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_view_fits_a_phone_and_a_boards_markup_stays_text(page, url, scheme):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    page.goto(url)

    def shows(words):
        expect(page.locator("main")).to_contain_text(words)
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    shows(MARKUP)
    for view in ("Charts", "Map", "Goals", "Quarantine", "Grains"):
        page.get_by_role("link", name=view, exact=True).press("Enter")
        expect(page.locator("h1")).to_have_text(view)
        shows(MARKUP)
    page.get_by_role("link", name=MARKUP).first.click()
    shows("The upgraded grain")
    ground = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (int(re.search(r"\d+", ground)[0]) < 128) == (scheme == "dark")


def test_firefox_shows_every_view_with_no_error(url, tmp_path):
    if not find_firefox():
        needs.absent("firefox is not on PATH")
    with firefox(tmp_path) as tab:

        def shows(path, selector):
            tab.open(url + path)
            wait_for(lambda: tab.errors or tab.evaluate(f"!!document.querySelector({selector!r})"))
            tab.evaluate(SETTLED)
            assert tab.errors == [], path
            assert not tab.evaluate("document.querySelector('main [role=alert]')?.innerText"), path
            assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth"), path

        def first_link(selector):
            return tab.evaluate(f"document.querySelector({selector!r}).hash")

        tab.resize(**PHONE)
        shows("", "main .card")
        for path in tab.evaluate("[...document.querySelectorAll('nav a')].map((a) => a.hash)"):
            shows(path, f".view.{path[2:]} .card:not([hidden] *)")
        shows(first_link("nav a"), "main .card a")
        shows(first_link("main .card a"), ".view .card")
        shows(PAST, "canvas")
        shows("#/goals", ".tree b a")
        shows(first_link(".tree b a"), ".trace .hex")
        shows(first_link(".trace a"), ".dissection")
        tab.evaluate("console.error('heard') ?? " + SETTLED)
        assert tab.errors == ["heard"]


def test_beyond_loopback_the_page_asks_for_its_token(site, page):
    page.goto(serving(site, "--http", "0.0.0.0:0")[1])
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not the right one")
    expect(page.locator("main")).to_contain_text(f"grainwire token --data {site.data}")
    status = page.url.partition("#")[0] + "api/v1/status"
    assert "data" not in page.request.get(status, headers={"X-Real-IP": "192.0.2.1"}).json()
    page.get_by_label("Token").fill(site.cli("token"))
    page.keyboard.press("Enter")
    expect(page.get_by_text("Add your first board")).to_be_visible()
    page.reload()
    expect(page.get_by_role("status")).to_have_text("Live")


def test_another_sites_page_gets_nothing_but_may_link_here(browser, url):
    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(b"<p>Another site")

    with ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as other, browser.new_page() as page:
        threading.Thread(target=other.serve_forever, args=(0.05,), daemon=True).start()
        page.goto(f"http://other.test:{other.server_port}/")
        other.shutdown()
        reading = "(url) => fetch(url).then((answer) => answer.text(), () => 'blocked')"
        assert page.evaluate(reading, url + "api/v1/status") == "blocked"
        with page.expect_response(re.compile("status")) as framed:
            page.set_content(f'<iframe src="{url}api/v1/status"></iframe><a href="{url}">link</a>')
        assert framed.value.status == 403
        page.get_by_text("link").click()
        expect(page.get_by_role("status")).to_have_text("Live")
        # As after DNS rebinding: the other site's own name now leads to the gateway.
        assert page.goto(url.replace("127.0.0.1", "other.test") + "api/v1/status").status == 403
