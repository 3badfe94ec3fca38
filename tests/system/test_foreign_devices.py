"""Other makers' devices, on real brokers, cables and HTTP, beside a running gateway."""

import json
import os
import re
import time
import tty
from contextlib import contextmanager

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion

from grainwire.links import serial_ports, usb
from grainwire.links.address import parse_endpoint
from grainwire.service.gateway import Settings, in_background
from support.commands import refuse, rows, succeed
from support.served import client, serving
from support.site import wait_for

KITCHEN = {
    "dev": {"ids": ["z_0x01"], "name": "Küche Süd", "mf": "Aqara"},
    "o": {"name": "bridge"},
    "stat_t": "z/kitchen",
    "cmps": {
        "t": {"p": "sensor", "dev_cla": "temperature", "unit_of_meas": "°C", "name": None}
        | {"val_tpl": "{{ value_json.t }}"},
        "e": {"p": "sensor", "name": "Energy", "stat_cla": "total_increasing"}
        | {"val_tpl": "{{ value_json.e }}"},
        "odd": {"p": "sensor", "name": "Odd", "val_tpl": "{{ now() }}"},
    },
}


@contextmanager
def publisher(site, said=""):
    """`said` is what `device add` printed."""
    own = paho.Client(CallbackAPIVersion.VERSION2)
    if said:
        own.username_pw_set(*re.search(r"user (\S+) password (\S+)", said).groups())
    own.connect("127.0.0.1", site.port)
    own.loop_start()

    def publish(topic, payload, retain=False):
        payload = json.dumps(payload) if isinstance(payload, dict) else payload
        (sent := own.publish(topic, payload, 1, retain)).wait_for_publish(20)
        assert sent.is_published()

    yield publish
    own.disconnect()
    own.loop_stop()


def held(site, device):
    return [(row.observer_id, row.value) for row in rows(site.data, device=device)]


def test_on_the_users_broker(site):
    site.mosquitto()
    options = ("--broker", site.url, "--http", "off", "--home-assistant", "--json-topics")
    options += ("--rule", "name=hot sensor=temperature above=30 topic=alerts")
    gateway = site.gateway(*options)
    with publisher(site) as publish:
        publish("stat/plug/POWER", "ON", retain=True)
        publish("homeassistant/device/z1/config", KITCHEN, retain=True)
        succeed(site.data, "device", "add", "plug", "--topic", "+/plug/#")
        (found,) = json.loads(succeed(site.data, "device", "discover", "--json"))
        assert (found["name"], len(found["sensors"])) == ("Küche Süd", 2)
        assert "left out Odd" in succeed(site.data, "device", "adopt", "z_0x01", "--place", "wall")
        succeed(site.data, "device", "add", "all", "--topic", "#")
        publish("tele/plug/SENSOR", {"ENERGY": {"Power": 40}})
        publish("z/kitchen", {"t": 31.5, "e": 2, "other": 1}, retain=True)
        gateway.expect("hot")
        publish("tele/plug/SENSOR", "{")
        wait_for(lambda: "not valid JSON" in succeed(site.data, "quarantine", "list"))
        listed = json.loads(succeed(site.data, "device", "discover", "--json"))
        assert [one["adopted_as"] for one in listed] == ["kuche-sud"]  # and none of our own
        gateway.stop()
        publish("stat/plug/POWER", "OFF")
        site.gateway(*options)
        publish("end/plug/n", "1")
        wait_for(lambda: len(held(site, "all")) >= 7)
        succeed(site.data, "device", "revoke", "plug")
        publish("end/plug/n", "2")
        wait_for(lambda: len(held(site, "all")) >= 8)
    assert held(site, "plug") == [
        ("POWER", "1"),
        ("ENERGY.Power", "40"),
        ("POWER", "0"),
        ("end.n", "1"),
    ]
    assert sorted(held(site, "kuche-sud")) == [("Energy", "2"), ("temperature", "31.5")]
    assert len(held(site, "all")) == 8  # nothing that the gateway published has come back
    said = succeed(site.data, "status")
    assert "no heartbeat" in said and "node.poll" not in said and "estimates" not in said
    assert "topic z/kitchen" in succeed(site.data, "device", "list")
    assert "only sends" in refuse(site.data, "device", "call", "all", "x")
    succeed(site.data, "verify")


def test_on_the_embedded_broker_each_speaks_only_for_itself(site):
    with in_background(
        Settings(site.data, listen=parse_endpoint(f"127.0.0.1:{site.port}"), trust_clock=True)
    ):
        plug = succeed(site.data, "device", "add", "plug", "--topic", "p/#")
        bridge = succeed(site.data, "device", "add", "bridge", "--topic", "z/#")
        with publisher(site, plug) as as_plug, publisher(site, bridge) as as_bridge:
            as_bridge("homeassistant/device/z1/config", KITCHEN)
            succeed(site.data, "device", "adopt", "Küche Süd", "--name", "kitchen")
            as_plug("z/kitchen", {"t": 99})
            as_plug("grainwire/bridge/grain", "1")
            as_bridge("p/power", "99")
            as_plug("p/power", "40")
            as_bridge("z/kitchen", {"t": 20})
            as_bridge("z/hall", {"t": 18})
            assert held(site, "plug") == [("power", "40")]  # MQTT's ack followed the commit
            assert held(site, "kitchen") == [("temperature", "20")]
            assert held(site, "bridge") == [("hall.t", "18")]
            as_plug("homeassistant/sensor/w/config", {"stat_t": "p/power", "name": "Load"})
            assert "another device" in refuse(site.data, "device", "adopt", "w", "--name", "bridge")
            succeed(site.data, "device", "adopt", "w", "--name", "plug")
        with publisher(site, succeed(site.data, "device", "rotate", "plug")) as as_plug:
            as_plug("p/power", "41")
        assert held(site, "plug")[1:] == [("Load", "41")]
        assert "3 x message on a topic that is not its sender's" in succeed(site.data, "status")


@contextmanager
def plugged_in(port):
    board, host = os.openpty()
    tty.setraw(host)
    port.symlink_to(os.ttyname(host))
    yield lambda text: os.write(board, text)
    port.unlink()
    os.close(board)
    os.close(host)


def test_printed_lines_through_unplugging_and_the_search_for_boards(site, monkeypatch):
    port = site.path / "ttyACM0"
    monkeypatch.setattr(usb, "board_ports", lambda: [os.path.realpath(port)] * port.exists())
    monkeypatch.setattr(serial_ports, "_USB_SCAN_S", 0)
    succeed(site.data, "device", "add", "missing", "--link", "usb", "--config", site.path / "c")

    def is_heard():
        return "cannot be heard" not in succeed(site.data, "status")

    with plugged_in(port) as write, in_background(Settings(site.data, serial=[], trust_clock=True)):
        succeed(site.data, "device", "add", "uno", "--lines", port, "--baud", 9600)
        assert "already" in refuse(site.data, "device", "add", "twin", "--lines", port.resolve())
        wait_for(is_heard)
        write(b"Booting...\r\nT=21.5 H=60\r\n\xff\xfe\n" + b"x" * 9000 + b"\nT=2")
        write(b"2\n")
        wait_for(lambda: len(held(site, "uno")) == 3)
    with in_background(Settings(site.data, serial=[], trust_clock=True)):
        for value in (1, 2):
            wait_for(lambda: "is not there" in succeed(site.data, "status"))
            with plugged_in(port) as write:
                wait_for(is_heard)
                write(b"a\tb\n%d\t0\n" % value)
                wait_for(lambda value=value: ("a", str(value)) in held(site, "uno"))
    assert sorted(held(site, "uno")) == [
        *(("H", "60"), ("T", "21.5"), ("T", "22")),
        *(("a", "1"), ("a", "2"), ("b", "0"), ("b", "0")),
    ]
    reasons = succeed(site.data, "quarantine", "list")
    assert "Booting..." in reasons and "the port's speed" in reasons


def test_posted_readings_are_stored_when_the_answer_comes(site):
    gateway, url = serving(site)
    succeed(site.data, "device", "add", "shed", "--http", "--unit", "t=°C")
    succeed(site.data, "device", "add", "meter", "--plain")
    path, now = "/api/v1/devices/shed/readings", round(time.time())
    batch = [{"time": now - 60 + n, "t": n} for n in range(3)]
    with client(url, succeed(site.data, "token").strip()) as api, client(url) as stranger:
        assert stranger.post(path, json={"t": 1}).status_code == 401
        assert api.post(path, json=batch[:2]).json() == {"stored": 2, "repeated": 0}
        assert api.post(path, json=batch).json() == {"stored": 1, "repeated": 2}
        for name, body, status, reason in (
            ("nobody", {"t": 1}, 404, "--http"),
            ("meter", {"t": 1}, 400, "--http"),
            ("shed", {"t": "warm"}, 400, "no number"),
            ("shed", {"t": 1, "time": now + 3600}, 400, "five minutes ahead"),
            ("shed", {"t": "1" * 70_000}, 413, "65,536"),
        ):
            answer = api.post(path.replace("shed", name), json=body)
            assert answer.status_code == status and reason in answer.json()["error"]
        series = api.get("/api/v1/series", params={"device": "shed", "observer": "t", "unit": "°C"})
        assert sum(series.json()["channels"][0]["count"]) == 3, series.text
        assert api.post(path, data={"t": 3, "door": "on"}).json()["stored"] == 2
        gateway.kill()
    assert [value for name, value in held(site, "shed") if name == "t"] == ["0", "1", "2", "3"]
    succeed(site.data, "backup", site.path / "copy.db")
    succeed(site.data, "restore", site.path / "copy.db", "--overwrite")
    assert len(rows(site.data, device="shed")) == 5
