"""The README, the greenhouse tutorial, and the pages on boards, data and other programs."""

import csv
import json
import re
import sys
import time

import httpx
import pytest

from support.commands import rows, succeed
from support.console import Console
from support.listener import Listener
from support.manual import blocks_of
from support.needs import ROOT
from support.receiver import Receiver
from support.site import wait_for

TUTORIAL = "docs/tutorials/greenhouse.md"
GREENHOUSE = next(block.text for block in blocks_of(ROOT / TUTORIAL) if "file" in block.marks)
WEB = httpx.Client(timeout=60, trust_env=False)
HOUSE = """time,probe,meter
,°C,L
2026-03-01 06:00,19.5,1000
2026-03-01 18:00,21.5,1120
2026-03-02 06:00,19.0,1150
2026-03-02 11:00,4.5,1210
2026-03-02 18:00,21.0,1290
"""


@pytest.fixture
def house(site):
    (site.path / "house.csv").write_text(HOUSE)
    succeed(site.data, "import", site.path / "house.csv", "--device", "house")


@pytest.fixture
def greenhouse(site):
    """The tutorial's board is enrolled. Returns what starts it, as `flash` would have it start."""
    (site.path / "greenhouse.py").write_text(GREENHOUSE)
    config = site.path / "greenhouse" / "grainlet.json"
    succeed(site.data, "device", "add", "greenhouse", "--link", site.url, "--config", config)
    eager = GREENHOUSE.replace("0.02", "0.001")  # an update moves a piece at each poll
    config.with_name("grainlet_main.py").write_text(eager)
    starter = "import grainlet_start\ngrainlet_start.run(globals())"
    return lambda: site.board(config, starter, "cpython", preamble=False)


def gateway_for(page):
    return page.site.gateway("--listen", page.broker, "--http", page.http)


def post(page, device, readings):
    headers = {"Authorization": f"Bearer {succeed(page.site.data, 'token').strip()}"}
    url = f"http://{page.http}/api/v1/devices/{device}/readings"
    WEB.post(url, json=readings, headers=headers).raise_for_status()


def test_readme(manual):
    page = manual("README.md")
    page.swaps["grainwire demo"] = "grainwire demo --seconds 1;"  # in a shell: it takes signals
    page.follow()


def test_greenhouse(manual, site):
    page = manual(TUTORIAL)
    page.swaps["~/.local/lib/grainwire/bin/python"] = sys.executable
    page.follow(until="[[alert]]")
    chart = f"http://{page.http}/api/v1/chart?observer=soil&since=1h&until=now"
    assert WEB.get(chart).is_success
    page.follow(until="device set")
    page.running["grainwire run"].expect("in range")
    page.follow()
    numbers = [int(row.seq) for row in rows(site.data, observer_id="soil")]
    assert numbers == list(range(len(numbers))), "the gateway's restart left a gap"


def test_flash_a_board(manual, site):
    page = manual("docs/how-to/flash-a-board.md")
    page.swaps["flash boiler"] = f"flash boiler --port {Console(site).port}"
    page.follow()
    assert rows(site.data, device="boiler")


def test_update_boards(manual, site, greenhouse):
    page = manual("docs/how-to/update-boards.md")
    page.swaps["update greenhouse"] = "update greenhouse --trial 12"
    gateway_for(page)
    greenhouse()
    page.follow()


def test_replace_a_board(manual, site, greenhouse):
    page = manual("docs/how-to/replace-a-board.md")
    page.swaps["flash greenhouse"] = f"flash greenhouse --port {Console(site).port}"
    page.follow()
    assert rows(site.data, device="polytunnel", observer_id="soil")


def test_mend_bad_data(manual, site, house):
    manual("docs/how-to/mend-bad-data.md").follow()
    table = succeed(site.data, "query", "--observer", "probe", "--format", "csv")
    assert [row["value"] for row in csv.DictReader(table.splitlines())] == [
        "18.0",
        "20.0",
        "17.5",
        "19.5",
    ]


def test_ask_questions(manual, site, house):
    succeed(site.data, "sensor", "edit", "house/meter", "--kind", "counter")
    manual("docs/how-to/ask-questions.md").follow()


def test_alerts(manual, site):
    page, phone = manual("docs/how-to/alerts.md"), site.closing(Receiver(lambda _: (200, b"{}")))
    page.swaps["ntfys://ntfy.sh"] = f"ntfy://{phone.host}"
    page.swaps["https://example.org"] = f"http://{phone.host}"
    page.follow()
    gateway_for(page)
    succeed(site.data, "device", "add", "cellar", "--http")
    now = int(time.time())
    post(
        page,
        "cellar",
        [
            {"time": now - ago, "sensor": "ds18b20-1", "value": -9.5, "unit": "°C"}
            for ago in (300, 0)
        ],
    )
    message = json.loads(wait_for(lambda: phone.taken)[0].body)["message"]
    assert f'"{message}"' in (ROOT / "docs/how-to/alerts.md").read_text()


def test_bring_devices(manual, site):
    page = manual("docs/how-to/bring-devices.md")
    page.swaps["/dev/serial/by-id/usb-Arduino_Uno"] = site.cable().ends[0]
    site.mosquitto()
    site.gateway("--broker", site.url, "--http", page.http)
    sensor = {"p": "sensor", "name": "Temperature", "unit_of_measurement": "°C", "unique_id": "t"}
    kitchen = {
        "device": {"identifiers": ["z_0x01"], "name": "Kitchen", "model": "Aqara"},
        "state_topic": "zigbee2mqtt/kitchen",
        "components": {"t": sensor | {"value_template": "{{ value_json.temperature }}"}},
    }
    publish = site.closing(Listener(site.port)).client.publish
    publish("homeassistant/device/z1/config", json.dumps(kitchen), retain=True)
    publish("tele/plug/SENSOR", '{"ENERGY": {"Power": 40}}', retain=True)
    page.follow()
    assert wait_for(lambda: rows(site.data, device="plug"))[0].value == "40"


def test_bring_history(manual):
    manual("docs/how-to/bring-history.md").follow()


def test_home_assistant(manual, site, greenhouse):
    page = manual("docs/how-to/home-assistant.md")
    page.swaps["grainwire run"] = "grainwire run --listen off"
    site.mosquitto()
    heard = site.closing(Listener(site.port))
    greenhouse()
    page.follow()
    reading = json.loads(wait_for(lambda: heard.on("readings/greenhouse/soil"))[0])
    assert {"time", "device", "sensor", "value", "unit"} <= set(reading)
    wait_for(lambda: "pump" in "".join(heard.on("homeassistant/device/+/config")))


def test_grafana(manual, site):
    page, influx = manual("docs/how-to/grafana.md"), site.closing(Receiver(lambda _: (204, b"")))
    page.swaps["127.0.0.1:8086"] = influx.host
    gateway = gateway_for(page)
    succeed(site.data, "device", "add", "shed", "--http")
    post(page, "shed", {"temperature": 21.5})
    url = re.search(r"/api/v1/rows\S+", (ROOT / "docs/how-to/grafana.md").read_text())[0]
    url = url.replace("${__from}", "1768471200000").replace("${__to}", "4000000000000")
    assert WEB.get(f"http://{page.http}{url}").json()[0]["value"] == 21.5
    page.follow(until="--influx")
    gateway.stop()
    page.follow()
    post(page, "shed", {"temperature": 22.5})
    assert b"value=22.5" in wait_for(lambda: influx.taken)[0].body


def test_board_reference(manual, site):
    page = manual("docs/reference/board.md")
    page.follow()
    config = site.enrol("boiler")
    gateway_for(page)
    site.board(config, (site.path / "battery.py").read_text(), preamble=False)
    wait_for(lambda: len(rows(site.data)) == 3)
    assert [row.value for row in rows(site.data, observer_id="bme280-1")] == ["21.53"] * 2


def test_settings(manual):
    manual("docs/reference/settings.md").follow()


def test_http(manual, house):
    page = manual("docs/reference/http.md")
    gateway_for(page)
    page.follow()


def test_troubleshooting(manual, greenhouse):
    page = manual("docs/troubleshooting.md")
    page.swaps["grainwire doctor"] = f"grainwire doctor --listen {page.broker}"
    gateway_for(page)
    page.follow()
