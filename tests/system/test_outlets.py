"""Home Assistant's topics, JSON topics, alerts and `tail`, with real boards and brokers."""

import json
import re
import signal
from email import message_from_bytes, policy
from functools import partial
from types import SimpleNamespace

import pytest

from grainwire import encode
from processes import free_port
from support.listener import listening
from support.needs import library
from support.receiver import Receiver
from support.served import client, serving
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
    assert (entities["door"]["platform"], entities["door"]["device_class"]) == (
        "binary_sensor",
        "door",
    )
    for name, state in (("air/#", "-0.5"), ("imu ay", "2"), ("door", "ON")):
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


def test_rules_report_each_change_once_and_hold_up_nothing(site, listen):
    flaky = [(503, b"")]
    server = site.closing(
        Receiver(
            lambda got: None if got.path == "/frozen" else flaky.pop() if flaky else (200, b"")
        )
    )
    url = f"http://{server.host}"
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
    wait_for(lambda: len(server.taken) == 2)
    posts = [json.loads(request.body) for request in server.taken]
    assert [(post["rule"], post["event"], post["value"]) for post in posts] == [
        ("hot", "out_of_range", 81),
        ("hot", "in_range", 75),
    ]
    assert posts[0]["text"] == "boiler n is 81, above 80"
    wait_for(lambda: events()[:3] == ["silent", "back", "silent"])


def test_a_posted_reading_reaches_a_phone_and_cannot_pose_as_a_boards(site, request):
    mails, refusals = [], [(500, b"")]

    async def keep(_server, _session, envelope):
        mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    library("apprise")
    smtp = library("aiosmtpd.controller").Controller(
        SimpleNamespace(handle_DATA=keep), "127.0.0.1", free_port()
    )
    smtp.start()
    request.addfinalizer(smtp.stop)
    ntfy = site.closing(Receiver(lambda _: refusals.pop() if refusals else (200, b"{}")))
    hook = site.closing(Receiver(lambda _: (204, b"")))
    site.data.mkdir()
    (site.data / "grainwire.toml").write_text(
        f"""
        [[alert]]
        name = "freezer"
        sensor = "*"
        above = -15
        notify = [
            "ntfy://{ntfy.host}/hush?mode=private",
            "mailto://127.0.0.1:{smtp.port}?from=gw@example.org&to=me@example.org",
        ]
        webhook = "http://{hook.host}/"
        headers = {{ Authorization = "Bearer hush" }}
        """
    )
    gateway, url = serving(site)
    reading = {"type": "observation", "observer_id": "<b>t</b>", "observer_type": "temperature"}
    reading |= {"object": "-9", "context": {"unit": "°C"}}
    with client(url, site.cli("token").strip()) as http:
        for posing in (
            {"context": {"gw:device": "boiler"}},
            {"context": {"gw:clock": "synced"}},
            {"context": {"gw:host": "did:key:z"}},
            {"relation": "gw:corrects"},
        ):
            blob = encode(reading | posing | {"created_at": 1}, cbor=True)
            binary = {"content": blob, "headers": {"content-type": "application/octet-stream"}}
            for body in ({"json": [reading, reading | posing]}, binary):
                answer = http.post("/api/v1/grains", **body)
                assert (answer.status_code, "only the gateway" in answer.text) == (400, True)
        assert http.get("/api/v1/grains").json()["total"] == 0
        assert http.post("/api/v1/grains", json=reading).status_code == 200
    wait_for(lambda: ntfy.taken and mails and hook.taken)
    text, pushed = "host <b>t</b> is -9 °C, above -15", json.loads(ntfy.taken[0].body)
    assert (pushed["topic"], pushed["title"], pushed["message"]) == ("hush", "freezer", text)
    assert mails[0]["subject"] == "freezer"
    assert (mails[0].get_content_type(), mails[0].get_content().strip()) == ("text/plain", text)
    assert hook.taken[0].headers["Authorization"] == "Bearer hush"
    said = gateway.stop()
    assert "ntfy: Apprise could not send it" in said and "hush" not in said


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
