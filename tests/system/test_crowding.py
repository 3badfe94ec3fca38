"""Nothing that was acknowledged is dropped, and no client starves the rest."""

import contextlib
import json
import os
import resource
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx
import paho.mqtt.client as paho
import psutil

from grainwire.links import guests
from grainwire.links import mqtt_packets as mqtt
from grainwire.store.keys import Keys
from support import reference
from support.commands import succeed
from support.desk import COUNTER, Desk
from support.served import address_in, serving
from support.site import counting, wait_for


def logged_in(site, user, password, client_id="one"):
    link = site.closing(socket.create_connection(("127.0.0.1", site.port), timeout=30))
    fields = b"".join(map(mqtt.field, (client_id, user, password)))
    link.sendall(mqtt.packet(0x10, b"\0\4MQTT\4\xc2\0\0" + fields))
    assert link.recv(4) == b"\x20\2\0\0"
    return link


def published(topic, number, payload, first=0x32):
    return mqtt.packet(first, mqtt.field(topic) + number.to_bytes(2, "big") + payload)


def bare(value):
    return reference.grain(reference.observation("n", "c", value, 1_768_471_200_000 + value))


def connections(site, port, count):
    """The soft limit of this process must not be what gives way."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 8192), hard))
    return [site.closing(socket.create_connection(("127.0.0.1", port), 30)) for _ in range(count)]


def test_a_plain_devices_grains_are_acknowledged_after_their_commit(site):
    gateway, login = site.gateway(), json.loads(site.enrol("meter", "plain").read_text())
    link = logged_in(site, login["user"], login["password"])
    with closing(sqlite3.connect(site.data / "grainwire.db", isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        link.sendall(
            b"".join(published("grainwire/meter/grain", n + 1, bare(n)) for n in range(300))
        )
        gateway.expect("locked")
        link.sendall(b"\xc0\0")
        assert link.recv(2) == b"\xd0\0"  # and no PUBACK before it
    with link.makefile("rb") as acks:
        assert acks.read(1200) == b"".join(b"\x40\2" + n.to_bytes(2, "big") for n in range(1, 301))
    gateway.kill()
    assert site.values() == list(range(300))


def test_the_users_broker_keeps_a_grain_that_a_killed_gateway_had_not_committed(site):
    options, login = site.link("mosquitto")[1], json.loads(site.enrol("meter", "plain").read_text())
    gateway = site.gateway(*options)
    with closing(sqlite3.connect(site.data / "grainwire.db", isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        link = logged_in(site, login["user"], login["password"])
        link.sendall(
            b"".join(published("grainwire/meter/grain", n + 1, bare(n)) for n in range(50))
        )
        gateway.expect("locked")
        gateway.kill()
    site.gateway(*options)
    wait_for(lambda: site.values() == list(range(50)))


def test_guests_get_what_they_subscribed_to_all_of_it_and_no_more(site):
    site.gateway()
    keys, meter = Keys(site.data / "keys"), json.loads(site.enrol("meter", "plain").read_text())
    outlet, guest = ((name, guests.password(keys, name)) for name in guests.NAMES)
    reader = logged_in(site, *guest, "reader")
    reader.sendall(mqtt.packet(0x82, b"\0\1" + mqtt.field("readings/#") + b"\0"))
    assert reader.recv(5) == b"\x90\3\0\1\0"
    messages = [published("readings/a", n, b"%03d" % n, 0x33) for n in range(1, 101)]
    (writer := logged_in(site, *outlet)).sendall(b"".join(messages) + b"\xe0\0")
    with reader.makefile("rb") as heard:
        assert [heard.read(17)[-3:] for _ in messages] == [b"%03d" % n for n in range(1, 101)]
    writer.close()
    for login in (guest, (meter["user"], meter["password"])):
        (late := logged_in(site, *login, "late")).sendall(b"\xc0\0")
        assert late.recv(99) == b"\xd0\0"
        late.sendall(b"\xc0\0")
        assert late.recv(99) == b"\xd0\0"


def test_a_client_of_mqtt_5_learns_why_it_is_refused(site):
    site.gateway()
    said = []
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
    client.on_connect = lambda _c, _u, _f, code, more: said.extend((str(code), more.ReasonString))
    client.connect("127.0.0.1", site.port)
    wait_for(lambda: client.loop(0.1) is None or said)
    assert said == ["Unsupported protocol version", "this broker speaks MQTT 3.1.1"]


def test_idle_and_unfinished_connections_starve_no_board_and_no_reader(site):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    gateway, url = serving(site)
    resource.prlimit(gateway.popen.pid, resource.RLIMIT_NOFILE, (1024, limits[1]))
    memory = psutil.Process(gateway.popen.pid).memory_info
    before = memory().rss
    try:
        for link in connections(site, site.port, 900):
            with contextlib.suppress(OSError):
                link.sendall(mqtt.packet(0x10, bytes(16_000))[:-1])
        connections(site, site.port, 1100)
        assert httpx.get(f"{url}/healthz", timeout=30).status_code == 200
        connections(site, int(url.rpartition(":")[2]), 300)
        control = json.loads((site.data / "gateway.json").read_text())["control"]["port"]
        connections(site, control, 1100)
        site.board(site.enrol("boiler"), counting(5)).finish()
        assert httpx.get(f"{url}/healthz", timeout=30).status_code == 200
        assert site.values() == list(range(5)) and memory().rss - before < 30 << 20
    finally:
        site.close()
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_key_that_cannot_be_read_for_a_moment_is_not_forgotten(tmp_path):
    desk = Desk(tmp_path)
    desk.count(0, 1)
    (key,) = (tmp_path / "keys").glob("device-*")
    key.rename(away := tmp_path / "away")
    key.mkdir()
    desk.enrol("other", b"other-id")
    desk.count(1, 2)
    assert desk.values() == [0, 1] and "boiler" in desk.reception.roster.trouble
    desk.restart()
    desk.count(2, 3)
    key.rmdir()
    away.rename(key)
    wait_for(lambda: desk.reception.roster.get("boiler"))
    assert desk.reception.roster.trouble is None


def test_an_http_client_that_stalls_in_its_second_request_is_dropped(site):
    program = (
        "import sys; from grainwire.serve.http import server; from grainwire.cli import main;"
        " server._REQUEST_S = 1; main(sys.argv[1:])"
    )
    site.enrol("boiler")
    arguments = ("serve", "--http", "127.0.0.1:0", "--data", site.data)
    url = address_in(site.start(sys.executable, "-c", program, *arguments).expect("http://"))
    with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), 30) as link:
        link.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        said = link.recv(999)
        link.sendall(b"GET /hea")
        with contextlib.suppress(ConnectionResetError):
            while more := link.recv(999):
                said += more
    assert said.count(b"HTTP/1.1 200") == 1


def test_two_boards_with_one_key_are_named(site):
    site.gateway()
    config = site.enrol("boiler")
    shutil.copytree(config.parent, site.path / "twin")
    site.board(config, counting(3)).finish()
    status = site.status()["devices"][0]
    assert status["twin_ms"] is None and status["health"]["backlog"] == 0
    for one in (config, site.path / "twin" / config.name):
        site.board(one, counting(10_000, pause_s=0.02))
    wait_for(lambda: "Two boards have its key" in succeed(site.data, "status"), 90)


def test_a_board_that_has_flushed_has_no_backlog(site):
    gateway = site.gateway()
    source = "for n in range(900):\n    counter.record_scaled(n)\nassert node.flush(60000)"
    site.board(site.enrol("boiler"), source).finish()
    assert site.status()["devices"][0]["health"]["backlog"] == 0
    gateway.stop()
    assert "wait on the board" not in succeed(site.data, "status")


def test_a_terminal_gets_a_boards_escape_codes_as_text(site):
    desk = Desk(site.data)
    desk.send(0, [(COUNTER, 0, ["\x1b]0;title\x07"])])
    reading, screen = os.openpty()
    for command in (("query",), ("tail", "--limit", 0)):
        subprocess.run(site.command(*command, "--format", "csv"), stdout=screen, check=True)
        shown = os.read(reading, 9999)
        assert b"\\x1b]0;title\\x07" in shown and b"\x1b" not in shown
    assert "\x1b]0;title" in succeed(site.data, "query", "--format", "csv")
    os.close(reading)
    os.close(screen)
