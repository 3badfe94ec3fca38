"""The pages of devices, alerts and health in a browser, on a real gateway with real boards."""

import json
import re
import signal
from contextlib import closing
from types import SimpleNamespace

import paho.mqtt.publish
import pytest
from playwright.sync_api import expect

from grainwire.store.sqlite import checkup
from grainwire.store.sqlite.folder import DataFolder
from support.beds import Bed, greenhouse
from support.commands import succeed
from support.pages import PHONE, give_token
from support.served import MARKUP, client, serving
from support.site import Site

PROGRAM = greenhouse("""
    import os
    if "boom" in os.listdir():
        os.remove("boom")
        raise ValueError("the first start")
    node.sensor("dead", "humidity").record(None)
    north = node.sensor("t", "temperature", subject="north", unit="°C")
    south = node.sensor("t", "temperature", subject="south", unit="°C")
    north.record(11)
    south.record(22)

    @node.command("warm", to=int)
    def warm(to):
        south.record(to)
""")
ALERT = ("--alert", "name=hot device=bed sensor=t above=30 topic=alerts")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("devices"))) as site:
        bed = Bed(site, "bed", None, PROGRAM)
        gateway, url = serving(site, "--http", "127.0.0.1:0", *ALERT)
        bed.power_on().ready()
        token = succeed(site.data, "token").strip()
        yield SimpleNamespace(site=site, bed=bed, gateway=gateway, url=url + "/", token=token)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def press(place, name):
    place.get_by_role("button", name=name, exact=True).press("Enter")


def fits(page):
    assert page.locator("main img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_boards_controls_its_log_and_its_alert(page, home):
    page.set_viewport_size(PHONE)
    page.goto(home.url)
    card = page.get_by_role("article", name="bed")
    for words in ("t · north11 °C", "t · south22 °C", "dead: a reading was None", "No more since"):
        expect(card).to_contain_text(words)
    card.get_by_role("link", name="bed").click()
    commands = region(page, "Commands")
    page.get_by_label("seconds (1 to 600)").fill("4")
    press(page, "Run pump")
    give_token(page, home.token)
    expect(commands).to_contain_text('Done{"litres":2}')
    press(page, "Run jam")
    expect(commands).to_contain_text("FailedOSError: the valve is stuck")
    page.get_by_label("text (text)").fill(MARKUP)
    press(page, "Run say")
    page.get_by_label("interval_s (1 to 3600)").fill("90")
    press(page, "Set interval_s")
    expect(region(page, "Settings")).to_contain_text("The board has 90Done")
    page.get_by_label("to (a whole number)").fill("35")
    press(page, "Run warm")
    expect(region(page, "Sensors")).to_contain_text(re.compile("north11.*south35"))
    expect(region(page, "Log")).to_contain_text(MARKUP)
    fits(page)
    page.get_by_role("link", name="hot").click()
    expect(page.get_by_role("article", name="hot")).to_contain_text("Firing")
    expect(page.locator("tbody")).to_contain_text("bed t is 35 °C, above 30")
    fits(page)


def test_adopting_renaming_moving_and_removing(page, home):
    site = home.site
    said = succeed(site.data, "device", "add", "bridge", "--topic", "z/#")
    login = re.search(r"user (?P<username>\S+) password (?P<password>\S+)", said).groupdict()

    def publish(topic, payload):
        paho.mqtt.publish.single(topic, payload, 1, False, "127.0.0.1", site.port, auth=login)

    announced = {"stat_t": "z/plug", "name": "Load", "dev": {"ids": ["p/1"], "name": MARKUP}}
    publish("homeassistant/sensor/w/config", json.dumps(announced))
    page.set_viewport_size(PHONE)
    page.goto(home.url + "#/adding")
    page.get_by_label("Name here").fill("plug")
    page.keyboard.press("Enter")
    give_token(page, home.token)
    expect(page.get_by_text("Adopted as")).to_be_visible()
    fits(page)
    publish("z/plug", "40")
    page.get_by_role("link", name="plug").click()
    manage = region(page, "Manage")
    for title in ("Rename", "Move", "Remove"):
        manage.locator("summary", has_text=re.compile(f"^{title}$")).press("Enter")
    page.get_by_label("Place", exact=True).fill(MARKUP)
    press(manage, "Move")
    expect(page.locator(".heading")).to_contain_text(f"{MARKUP} · 1 reading")
    page.get_by_label("New name").fill("bed")
    press(manage, "Rename")
    expect(page.get_by_role("alert")).to_contain_text("The name bed is in use")
    page.get_by_label("New name").fill("kettle")
    press(manage, "Rename")
    expect(page.locator("h1")).to_have_text("kettle")
    expect(region(page, "Sensors")).to_contain_text("Load40")
    manage.locator("summary", has_text="Remove").press("Enter")
    for answer in ("Cancel", "Remove"):
        assert "kettle" in succeed(site.data, "device", "list")
        press(manage, "Remove")
        press(page.get_by_role("dialog", name="Remove kettle for good?"), answer)
    expect(page.locator("#said")).to_contain_text("Removed kettle and its 1 reading.")
    assert "kettle" not in succeed(site.data, "device", "list")


def test_bad_changes_are_refused_and_change_nothing(home):
    def held():
        with DataFolder(home.site.data) as folder:
            bed = folder.devices.named("bed")
            return bed, [key.secret for key in folder.keys.of_device(bed.id)]

    before, new = held(), "devices/bed/replacement"
    with client(home.url + "api/v1") as anyone, client(home.url + "api/v1", home.token) as owner:
        for method, path, body, status, said in (
            ("PATCH", "devices/bed", {}, 400, "say what changes"),
            ("PATCH", "devices/bed", {"plcae": "x"}, 400, "place"),
            ("PATCH", "devices/bed", {"tags": [1]}, 400, "a list of texts"),
            ("PATCH", "devices/bed", {"place": "shed", "name": "a b"}, 400, "cannot name"),
            ("PATCH", "devices/bed", {"pose": "here"}, 400, "X,Y"),
            ("PATCH", "devices/bde", {"name": "x"}, 404, "no device"),
            ("DELETE", "devices/bde", None, 404, "no device"),
            ("POST", new, {"link": "mqtt://THIS-HOST:1883"}, 400, "no board can reach"),
            ("POST", new, {"link": "mqtt://me@broker"}, 400, "go together"),
            ("POST", new, {"wifi": "w", "wifi_password": 12345678}, 400, "must be a text"),
            ("POST", new, {"wifi": "w", "wifi_password": "\ud800"}, 400, "UTF-8"),
            ("POST", new, {"earlier": {"pin": "x" * 9000}}, 400, "at most 8192"),
            ("POST", new, {"earlier": {"name": "shed"}}, 400, "belongs to 'shed'"),
            ("POST", "announced", {"announced": "nobody"}, 404, "has announced"),
        ):
            sent = {"content": json.dumps(body), "headers": {"content-type": "application/json"}}
            assert anyone.request(method, path, **sent).status_code == 401
            answer = owner.request(method, path, **sent)
            assert (answer.status_code, said in answer.json()["error"]) == (status, True), body
    assert held() == before


def test_a_replaced_board_goes_on_from_the_downloaded_file(page, home):
    bed = home.bed
    bed.close()
    bed.configure(ring=300)
    page.goto(home.url + "#/device/bed")
    page.get_by_text("Replace its board").click()
    page.get_by_label("Old grainlet.json").set_input_files(bed.config)
    press(region(page, "Manage"), "Replace")
    press(page.get_by_role("dialog"), "Replace")
    expect(page.get_by_label("Token", exact=True)).to_be_visible()
    with page.expect_download() as download, page.expect_response("**/replacement") as answer:
        give_token(page, home.token)
    assert answer.value.headers["cache-control"] == "no-store"
    old = json.loads(bed.config.read_text())
    download.value.save_as(bed.config)
    new = json.loads(bed.config.read_text())
    assert (new["device"], new["ring"], new["key_number"]) == (old["device"], 300, 2)
    (bed.folder / "boom").touch()
    bed.power_on()
    expect(region(page, "Last traceback")).to_contain_text("ValueError: the first start")
    assert new["key"] not in home.gateway.output + page.content()


def test_health_says_what_to_do(page, home):
    page.set_viewport_size(PHONE)
    page.goto(home.url + "#/health")
    backup, damage = (page.get_by_role("article", name=n) for n in ("Last good backup", "Damage"))
    expect(page.get_by_role("article", name="Free space")).to_contain_text("of room")
    expect(backup).to_contain_text(f"grainwire backup FILE --data {home.site.data}")
    expect(damage).to_contain_text("None found")
    succeed(home.site.data, "backup", home.site.path / "copy.db")
    with DataFolder(home.site.data) as folder:
        checkup.note(folder, "segments row 1 is damaged")
        page.reload()
        expect(backup).to_contain_text(re.compile("Recent.*copy.db"))
        expect(damage).to_contain_text(re.compile("row 1 is damaged.*grainwire repair"))
        checkup.note(folder, None)
    fits(page)


def test_a_restarted_gateway_awaits_its_boards_and_a_hung_one_is_called_so(page, home):
    """It comes last, since it takes the board away."""
    home.bed.close()
    home.gateway.stop()
    gateway, url = serving(home.site, "--http", "0.0.0.0:0")
    page.goto(url)
    give_token(page, home.token)
    card = page.get_by_role("article", name="bed")
    expect(card).to_contain_text("Waiting to reconnect")
    expect(card).not_to_contain_text("It is silent")
    gateway.popen.send_signal(signal.SIGSTOP)
    try:
        page.reload()
        expect(page.get_by_role("status")).to_have_text("Not answering")
        expect(card).to_contain_text("Unknown")
    finally:
        gateway.popen.send_signal(signal.SIGCONT)
