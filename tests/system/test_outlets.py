"""Home Assistant's topics, JSON topics, rules and `tail`, with real boards and brokers."""

import json
import re
import signal
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.listener import listening
from support.site import counting, wait_for

SENSORS = """
    air = node.sensor("air/#", "temperature", unit="°C", decimals=1)
    imu = node.sensor("imu", "imu", channels=("ax", "ay"))
    door = node.sensor("door", "contact")
    for value in (21.5, float("nan"), -0.5):
        air.record(value)
    imu.record((1, 2))
    door.record("open")
    assert node.flush(30000)
"""


@pytest.fixture
def listen(site):
    return partial(listening, site)


@pytest.fixture
def webhook():
    """/flaky fails once, and /frozen never answers."""
    posts, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/frozen":
                over.wait()
                return
            failing = not server.has_failed
            server.has_failed = True
            posts.extend([] if failing else [body])
            self.send_response(503 if failing else 200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.has_failed = False
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", posts
        over.set()
        server.shutdown()


@pytest.mark.parametrize("kind", ["embedded", "mosquitto"])
def test_home_assistant_and_json_topics(site, listen, kind):
    link, options = site.link(kind)
    config = site.enrol("boiler", link)
    gateway = site.gateway(*options, "--home-assistant", "--json-topics")
    heard = listen(kind)
    site.board(config, SENSORS).finish()

    wait_for(lambda: len(heard.on("readings/#")) == 4)
    air = [json.loads(text) for text in heard.on("readings/boiler/air__")]
    assert [(m["sensor"], m["value"], m["unit"]) for m in air] == [
        ("air/#", 21.5, "°C"),
        ("air/#", -0.5, "°C"),
    ]
    assert json.loads(heard.on("readings/boiler/imu")[0])["channels"] == {"ax": 1, "ay": 2}
    assert kind == "mosquitto" or not any(m.topic.startswith("grainwire/") for m in heard.messages)

    def configs():
        return heard.on("homeassistant/device/+/config")

    wait_for(lambda: configs() and len(json.loads(configs()[-1])["components"]) == 4)
    announced = json.loads(configs()[-1])
    entities = {entity["name"]: entity for entity in announced["components"].values()}
    assert announced["device"]["name"] == "boiler" and announced["origin"]["name"]
    assert all(re.fullmatch(r"[\w-]+", key, re.ASCII) for key in announced["components"])
    assert entities["air/#"]["device_class"] == "temperature"
    assert "state_class" not in entities["door"]
    for name, state in (("air/#", "-0.5"), ("imu ay", "2"), ("door", "open")):
        assert set(wait_for(lambda n=name: heard.on(entities[n]["state_topic"]))) == {state}
    for availability in announced["availability"]:
        wait_for(lambda a=availability: heard.on(a["topic"])[-1:] == ["online"])

    late = listen(kind)
    wait_for(lambda: late.on("homeassistant/device/+/config"))
    assert not any(m.retain for m in late.messages if m.topic.endswith("/state"))
    count = len(configs())
    heard.client.publish("homeassistant/status", "online")
    wait_for(lambda: len(configs()) > count)
    site.cli("device", "revoke", "boiler")
    wait_for(lambda: configs()[-1] == "")
    gateway.stop()
    if kind == "mosquitto":
        wait_for(lambda: heard.on(announced["availability"][0]["topic"])[-1] == "offline")


def test_a_guest_cannot_speak_for_a_board_or_for_the_gateway(site, listen):
    site.enrol("meter", "plain")
    site.gateway()
    guest = listen("embedded")
    for topic in ("grainwire/meter/grain", "readings/meter/t", "homeassistant/status"):
        guest.client.publish(topic, "x")
    wait_for(lambda: guest.messages)
    assert [message.topic for message in guest.messages] == ["homeassistant/status"]
    site.cli("broker-login", "--new")
    wait_for(lambda: not guest.client.is_connected())
    assert site.status()["quarantined"] == 0


def test_readings_wait_in_the_store_while_the_broker_is_away(site, listen):
    link, options = site.link("serial")
    config = site.enrol("boiler", link)
    broker = site.mosquitto()
    outlets = ("--json-topics", "out", "--home-assistant")
    gateway = site.gateway(*options, "--broker", site.url, *outlets)
    heard = listen()
    wait_for(lambda: heard.on("grainwire-ha/+/online"))
    heard.client.disconnect()
    broker.kill()
    site.board(config, counting(3000)).finish()
    (site.path / "old.csv").write_text("time,n\n2020-01-01,-1\n")
    old = {"type": "observation", "observer_id": "t", "observer_type": "t", "object": 1}
    (site.path / "old.json").write_text(json.dumps(old | {"created_at": "2020-01-01"}))
    site.cli("import", "old.csv", "old.json", "--device", "boiler")
    gateway.popen.send_signal(signal.SIGSTOP)  # until the listener has subscribed
    site.mosquitto()
    heard = listen()
    gateway.popen.send_signal(signal.SIGCONT)
    site.board(config, counting(1, 3000)).finish()
    wait_for(lambda: len(heard.on("out/#")) >= 3001)
    assert [json.loads(text)["value"] for text in heard.on("out/#")] == list(range(3001))
    assert wait_for(lambda: heard.on("homeassistant/device/+/config"))


def test_rules_report_each_change_once_and_hold_up_nothing(site, listen, webhook):
    url, posts = webhook
    config = site.enrol("boiler")
    (site.data / "grainwire.toml").write_text(
        f'[[rule]]\nname = "hot"\nsensor = "n"\nabove = 80\nmargin = 5\nwebhook = "{url}/flaky"\n'
        f'[[rule]]\nsensor = "n"\nbelow = 1000\nwebhook = "{url}/frozen"\n'
        '[[rule]]\ndevice = "boil*"\nsilent = "2s"\ntopic = "alerts"\n'
    )
    site.mosquitto()
    heard = listen()
    site.gateway("--broker", site.url)

    def events():
        return [json.loads(text)["event"] for text in heard.on("alerts")]

    wait_for(events)
    program = "for n in (70, 81, 90, 79, 81, 75, 70): counter.record(n)\nassert node.flush(30000)"
    site.board(config, program).finish()
    wait_for(lambda: len(posts) == 2)
    assert [(post["rule"], post["event"], post["value"]) for post in posts] == [
        ("hot", "out_of_range", 81),
        ("hot", "in_range", 75),
    ]
    assert posts[0]["text"] == "boiler n is 81, above 80"
    wait_for(lambda: events()[:3] == ["silent", "back", "silent"])


def test_tail_prints_the_last_readings_and_then_each_new_one(site):
    config = site.enrol("boiler")
    site.gateway()
    site.board(config, counting(5)).finish()
    options = ("--observer", "n", "--lines", 2, "--limit", 2000)
    tail = site.start(*site.command("tail", *options, "--format", "jsonl"))
    plain = site.start(*site.command("tail"))
    tail.expect('"object": "4"')
    plain.expect("boiler")
    site.board(config, 'node.sensor("m", "m").record("\\x1b[2J")\nassert node.flush(9000)').finish()
    site.board(config, counting(2000, 5)).finish()
    lines = tail.finish().splitlines()
    assert [int(json.loads(line)["grain"]["object"]) for line in lines] == list(range(3, 2005))
    assert plain.expect("[2J").endswith("\\x1b[2J\n")
