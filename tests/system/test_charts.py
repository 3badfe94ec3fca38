"""Charts and corrections, over HTTP and in a real Chromium, on one gateway behind its token."""

import csv
import re
import shlex
from contextlib import closing
from itertools import count

import jsonschema
import pytest
from playwright.sync_api import expect

from grainwire.store.sqlite.folder import DataFolder
from grainwire.times import now_ms, parse_time
from support.commands import succeed
from support.pages import PHONE, give_token, watched_page
from support.season import DAY, HOUR, MARCH, MINUTE, Plot, each
from support.served import MARKUP, client, serving
from support.site import Site

DAYS = {"since": MARCH, "until": MARCH + 4 * DAY}
IN_2015 = parse_time("2015-03-07")
SPIKE_AT = 3000
DENSE = 151_000  # more than a chart reads one by one
TWINS = """
    for subject, value in (("oven", 180), ("fridge", 4)):
        node.sensor("twin", "temperature", subject=subject, unit="°C").record(value)
    assert node.flush(60000)
"""
VISITS = count()  # so that each has an address of its own
GO = "(hash) => new Promise((done) => { onhashchange = () => done(); location.hash = hash; })"
# The share of the canvas's pixels, in a band of its height, that has the first colour.
INKED = """(canvas, [from, to]) => {
  const { width, height } = canvas;
  const { data } = canvas.getContext("2d")
    .getImageData(0, from * height, width, (to - from) * height);
  let count = 0;
  for (let at = 0; at < data.length; at += 4)
    count += data[at + 3] > 60 && data[at + 2] > data[at] + 60;
  return count / (data.length / 4);
}"""


def add_sensors(data):
    minutes = range(4 * 1440)
    with DataFolder(data) as folder:
        old = Plot(folder, "old")
        old.record("air", each(MINUTE, [5] * 2880, IN_2015 - 400 * DAY), seal=True)
        succeed(data, "prune", "--before", "2015-01-01")
        old.record("air", each(HOUR, range(72), IN_2015 - DAY))
        old.record("young", each(MINUTE, range(60), now_ms() - 2 * HOUR))
        old.record("ahead", [(now_ms() - HOUR, 1), (now_ms() + 9 * DAY, 2)])
        house = Plot(folder, "house")
        house.record("air", each(MINUTE, (99 if n == SPIKE_AT else 20 + n % 2 for n in minutes)))
        house.record("meter", each(MINUTE, (2 * (n % 2000) for n in minutes)), "energy", "Wh")
        house.record("vane", each(MINUTE, ((350, 10)[n // 200 % 2] for n in minutes)), "wind", "°")
        house.record("door", each(MINUTE, (int(n % 1440 < 90) for n in minutes)), "door", "")
        house.record("mode", each(HOUR, ["idle", MARKUP, "heating"] * 20), "mode", "")
        valve = (
            {"open": int(n == 777), "says": "ab"[n >= DENSE / 2], "x": 0, "y": 0}
            for n in range(DENSE)
        )
        Plot(folder, "fast").record("valve", each(1000, valve), "state", "", seal=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("charts"))) as made:
        add_sensors(made.data)
        config = made.enrol("kitchen")
        made.url = serving(made, "--http", "0.0.0.0:0")[1]
        made.board(config, TWINS).finish()
        made.token = succeed(made.data, "token").strip()
        yield made


@pytest.fixture(scope="module")
def api(site):
    with client(f"{site.url}/api/v1", site.token) as made:
        yield made


@pytest.fixture(scope="module")
def page(browser, site):
    with watched_page(browser, timezone_id="Europe/Berlin", has_touch=True) as made:
        made.goto(site.url)
        give_token(made, site.token)
        expect(made.locator("#connection")).to_have_text("Live")
        yield made


@pytest.fixture
def show(page):
    def opened(sensor, since=MARCH, until=MARCH + 4 * DAY):
        device, observer = sensor.split("/")
        span = f"span={until - since}&end={until}" if since else f"span={until}"
        page.evaluate(GO, f"#/charts?device={device}&observer={observer}&{span}&n={next(VISITS)}")
        expect(page.locator(".chart[aria-busy=false]").first).to_be_visible()
        return page.locator(".readout")

    return opened


def chart(api, device, observer, **given):
    asked = {"device": device, "observer": observer} | DAYS | given
    return api.get("chart", params=asked).raise_for_status().json()["channels"][0]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def type_span(place, since, until):
    place.get_by_label("From").fill(since)
    place.get_by_label("To", exact=True).fill(until)
    place.get_by_label("From").press("Enter")


def test_each_kind_has_its_own_figures(api):
    meter = chart(api, "house", "meter", points=20, timezone="Europe/Berlin")
    assert meter["step"] == "12h" and sum(meter["increase"]) == 2 * (5759 - 2)
    assert chart(api, "house", "meter", until=MARCH + HOUR)["step"] == "1min"
    days = chart(api, "house", "meter", points=12, timezone="Europe/Berlin")
    assert days["end_ms"][2] - days["start_ms"][2] == 23 * HOUR
    assert chart(api, "house", "vane", points=1, until=MARCH + 400 * MINUTE)["mean"] == [0]
    assert sum(step.get("1", 0) for step in chart(api, "house", "door")["states"]) == 4 * 90 * 60
    assert {*chart(api, "house", "mode")["states"][0]} == {"idle"}
    assert chart(api, "house", "air", timezone="Etc/Unknown")["kind"] == "level"


def test_a_state_lasts_through_a_span_with_no_reading(api):
    hour = chart(api, "house", "mode", since=MARCH + 130 * MINUTE, until=MARCH + 140 * MINUTE)
    assert sum(step["heating"] for step in hour["states"]) == pytest.approx(600)


def test_states_too_many_to_read_are_estimated_and_say_so(api):
    valve, says = api.get("chart", params={"observer": "valve"} | DAYS).json()["channels"][:2]
    assert valve["estimate"] == "summaries" and sum("1" in s for s in valve["states"]) == 1
    assert (says["estimate"], [*says["states"][0], *says["states"][-1]]) == ("sample", ["a", "b"])


def test_the_answers_are_as_the_document_says(api, site):
    document = api.get(f"{site.url}/openapi.json").json()
    made = api.post("corrections?action=description&device=old&observer=young&valid=0,99").json()
    answers = {
        "Chart": api.get("chart", params={"observer": "door"} | DAYS).json(),
        "Corrections": api.get("corrections").json(),
        "Correction": api.post(f"corrections/{made['id']}/undo").json(),
    }
    for name, answer in answers.items():
        jsonschema.validate(answer, document | {"$ref": f"#/components/schemas/{name}"})


@pytest.mark.parametrize(
    ("asked", "status", "words"),
    [
        ("?observer=vane", 400, "action is required"),
        ("?action=discard&observer=air", 400, "several sensors"),
        ("?action=discard&observer=vane&offset=1", 400, "takes no offset"),
        ("?action=discard&observer=vane&until=2020-01-01", 404, "the nearest is at"),
        ("?action=calibration&observer=vane&scale=1,5", 400, "a number such as"),
        ("?action=calibration&observer=door&offset=1", 400, "cannot be calibrated"),
        ("?action=description&observer=vane&valid=9,1", 400, "not a range"),
        ("/0123456789/undo", 404, "no correction in force"),
    ],
)
def test_a_wrong_correction_is_refused_with_its_cause(api, asked, status, words):
    answer = api.post(f"corrections{asked}")
    assert answer.status_code == status and words in answer.json()["error"]
    assert api.get("corrections").json() == {"corrections": []}


def test_kinds_are_drawn_as_suits_them(page, show):
    canvas = page.locator("canvas")
    expect(show("house/meter")).to_contain_text("5,760 readings · +11,514 Wh · a bar for each")
    assert canvas.evaluate(INKED, [0.3, 0.7]) > 0.4
    show("house/vane")
    assert canvas.evaluate(INKED, [0.3, 0.7]) == 0 < canvas.evaluate(INKED, [0, 0.3])
    expect(show("house/door")).to_contain_text("0 for 3 d 17 h, 1 for 6 h")
    assert canvas.evaluate(INKED, [0.1, 0.5]) == pytest.approx(90 / 1440, abs=0.01)
    show("old/young", None, 365 * DAY)
    assert canvas.evaluate(INKED, [0, 0.8]) > 0

    expect(show("house/mode")).to_contain_text(MARKUP)
    expect(page.locator(".texts li")).to_have_count(6)
    press(page, "Show older")
    expect(page.locator(".texts li")).to_have_count(56)
    assert page.locator("main img").count() == 0


def test_a_latest_value_is_its_sensors_own_and_tells_its_age(page, show):
    show("old/ahead", None, 10 * MINUTE)
    expect(page.locator(".value b")).to_have_text("1 °C")
    expect(page.locator(".value .flagged")).to_contain_text("1 h ago")
    readouts = show("kitchen/twin", None, HOUR)
    expect(page.locator("h2")).to_have_text(["kitchen / twin (fridge)", "kitchen / twin (oven)"])
    expect(readouts).to_have_text(["1 reading · 4 °C", "1 reading · 180 °C"])
    expect(page.locator(".value b")).to_have_text(["4 °C", "180 °C"])
    press(page, "Daily figures")
    expect(page.locator(".days td")).to_contain_text(["180", "180", "180", "1"])


def test_a_click_pins_a_spike_and_keys_step_through_values(page, show):
    readout = show("house/air")
    box = page.locator(".u-over").bounding_box()
    page.mouse.click(box["x"] + box["width"] * SPIKE_AT / 5760 + 5, box["y"] + 30)
    page.mouse.move(box["x"] + 20, box["y"] + box["height"] - 2, steps=4)
    readout.get_by_role("link", name="Inspect the highest").click()
    expect(page.locator("h1")).to_have_text("99 °C")

    at = MARCH + SPIKE_AT * MINUTE
    expect(show("house/air", at - 61 * MINUTE, at + MINUTE + 1)).to_contain_text("63 readings")
    for key in ("Enter", "ArrowLeft"):
        page.locator(".area").press(key)
    expect(readout).to_have_text("2026-03-29 04:00:00.000 · 99 °C · Inspect")
    for key in ("Shift+ArrowLeft", "Shift+ArrowLeft", "Shift+ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator(".selected").get_by_label("From")).to_have_value("2026-03-29 03:58:45")


def test_a_typed_day_is_kept_by_day_and_by_back(page, show):
    readout, shown, form = (
        show("old/air", None, HOUR),
        page.locator(".shown"),
        page.locator(".period"),
    )
    type_span(form, "2015-02-30", "")
    assert "such as" in form.get_by_label("From").evaluate("(one) => one.validationMessage")
    type_span(form, "2015-03-07", "")
    press(page, "Day")
    expect(shown).to_contain_text("2015-03-07 00:00 to 2015-03-08 00:00")
    expect(readout).to_have_text("24 readings · 23 to 46 °C")
    press(page, "Zoom in")
    press(page, "Zoom in")
    page.go_back()
    expect(shown).to_contain_text("2015-03-07 06:00:00 to 18:00:00")
    press(page, "Week")
    expect(shown).to_contain_text("2015-03-04 00:00 to 2015-03-11 00:00")

    type_span(form, "2014-02-01", "2014-02-01")
    expect(readout).to_have_text("1,440 readings · 5 °C · Only hourly summaries remain")
    page.locator(".u-over").click()
    expect(readout).to_contain_text(re.compile(r":00 · 5 °C · Only hourly summaries remain"))
    assert readout.get_by_role("link").count() == 0


def test_several_sensors_and_their_days(page, show, site):
    readout = show("house/air")
    for name in ("house / meter, Wh", "house / door"):
        page.get_by_label("Add a sensor").select_option(label=name)
    page.reload()
    expect(readout).to_contain_text("house / air 20 to 99 °C · house / meter +11,514 Wh")
    expect(page.locator(".units span")).to_have_text(["°C", "Increase Wh"])
    press(page, "Remove house / door")
    press(page, "Daily figures")
    days = page.locator(".days")
    expect(days).to_contain_text("Europe/Berlin, this browser's time zone")
    short_day = days.locator("table").last.locator("tr", has_text="2026-03-29").locator("td")
    expect(short_day.last).to_have_text("1,380")
    succeed(site.data, "timezone", "UTC-05:00")
    page.reload()
    press(page, "Daily figures")
    expect(days).to_contain_text("UTC-05:00, the gateway's time zone")
    expect(short_day.last).to_have_text("1,440")


def test_a_span_is_calibrated_discarded_and_put_back(page, show, site):
    readout, selected = show("house/air"), page.locator(".selected")
    box = page.locator(".u-over").bounding_box()
    page.keyboard.down("Shift")
    for share, button in ((0.5, page.mouse.down), (0.55, page.mouse.up)):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + 50, steps=3)
        button()
    page.keyboard.up("Shift")
    press(page, "Discard…")
    press(page, "Discard")
    expect(readout).to_contain_text("20 to 21 °C · 1 gap")

    press(page, "Select a span")
    type_span(selected, "2026-03-30", "")
    press(page, "Calibrate…")
    for offset in ("-1,5", "-1.5"):  # the first is not taken for -15
        page.get_by_label("Offset").fill(offset)
        press(page, "Calibrate")
    expect(readout).to_contain_text("18.5 to 21 °C")
    expect(page.locator(".corrected")).to_contain_text(
        "Calibrated -1.5 from 2026-03-30 00:00:00 on"
    )
    assert "calibrated -1.5 from 2026-03-29T22:00" in succeed(site.data, "undo")

    press(page, "Kind and range…")
    page.get_by_role("dialog").get_by_label("Kind").select_option("total")
    page.get_by_label("Highest valid value").fill("20.5")
    press(page, "Describe")
    expect(page.locator(".corrected")).to_contain_text("kind total, valid up to 20.5")
    expect(readout).to_contain_text("a bar for each")
    page.get_by_role("button", name="Undo: Set").click()
    page.get_by_label("Values").select_option("raw")
    expect(readout).to_have_text("5,760 readings · 20 to 99 °C")
    for left in (1, 0):
        page.get_by_role("button", name="Undo").first.click()
        expect(page.locator(".corrected li")).to_have_count(left)


def test_a_download_is_whole_or_is_refused(page, show, site, tmp_path):
    show("fast/valve", MARCH, MARCH + 6_667_000)
    press(page, "Select a span")
    with page.expect_download() as saved:
        press(page, "Download CSV")
    with saved.value.path().open(newline="") as file:
        times = [parse_time(row["time"]) for row in csv.DictReader(file)]
    assert times == sorted([*range(MARCH, MARCH + 6_667_000, 1000)] * 3)
    expect(page.locator("#said")).to_contain_text("Downloaded 20,001 rows.")

    show("fast/valve")
    press(page, "Select a span")
    press(page, "Download CSV")
    expect(page.locator("#said")).to_contain_text("That is 604,000 rows")
    words = shlex.split(page.locator("#said code").inner_text())[1:]
    succeed(site.data, words[0], tmp_path / words[1], *words[2:], "--limit", "1")
    assert "valve" in (tmp_path / words[1]).read_text()
    page.locator("#said button").click()


def test_focus_is_clear_of_the_sticky_bar_and_a_finger_selects_on_a_phone(page, show):
    page.set_viewport_size({"width": 900, "height": 400})
    show("house/")
    page.locator(".area").last.focus()
    for _ in range(12):
        page.keyboard.press("Shift+Tab")
        bar, focused = (page.locator(one).bounding_box() for one in (".span", ":focus"))
        assert focused["y"] >= bar["y"] + bar["height"]

    page.set_viewport_size(PHONE)
    show("house/air")
    press(page, "Daily figures")
    press(page, "Select a span")
    page.locator(".area").scroll_into_view_if_needed()
    box, touch = page.locator(".u-over").bounding_box(), page.context.new_cdp_session(page)
    for kind, share in (("Start", 0.3), ("Move", 0.45), ("Move", 0.6), ("End", None)):
        points = [{"x": box["x"] + share * box["width"], "y": box["y"] + 40}] if share else []
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    expect(page.locator(".selected").get_by_label("From")).to_have_value(re.compile("2026-03-28"))
    expect(page.locator(".days table")).to_be_visible()
    cut = "(all) => all.filter((one) => one.scrollWidth > one.clientWidth).map((o) => o.outerHTML)"
    assert page.locator("html, main :is(input, button)").evaluate_all(cut) == []
