"""A gateway with its HTTP, and a store that has something of everything."""

import os
import re

import httpx

from grainwire import Robot, SpatioTemporalMemory, Store, encode
from grainwire.oms.shape import split
from grainwire.oms.upgrade import Stamp
from grainwire.provision.enrol import new_device
from grainwire.store.readings.segment import Segment
from grainwire.store.sqlite.folder import DataFolder

MARKUP = "<img src=x onerror=alert(1)>"
START_MS = 1_768_471_200_000  # 2026-01-15 10:00 UTC
SECONDS = 20_000
GAP = range(6000, 8000)
SPIKE_AT = 15_000

BOARD = f"""
    air = node.sensor("bme280-1", "temperature", subject="boiler-room", unit="°C", decimals=2)
    imu = node.sensor("imu-1", "imu", channels=("ax", "ay"), decimals=1)
    odd = node.sensor({MARKUP!r}, {MARKUP!r}, subject={MARKUP!r}, unit={MARKUP!r})
    node.sensor("bell", "button", namespace="agent:x").record({MARKUP!r})
    air.record(None)
    air.record(-0.05)
    air.record(21.5)
    imu.record((0.1, 9.8))
    odd.record({MARKUP!r})
    assert node.flush(60000)
"""


def address_in(line):
    return re.search(r"http://[^:]+:(\d+)/", line).expand(r"http://127.0.0.1:\1")


def serving(site, *options, **keywords):
    """Starts a gateway. Returns it, and the address that it printed."""
    options = ("--listen", f"127.0.0.1:{site.port}", *(options or ("--http", "127.0.0.1:0")))
    gateway = site.gateway(*options, ready=False, **keywords)
    return gateway, address_in(gateway.expect("ready"))


def client(url, token=None):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)


def add_past(data):
    """Sealed readings of the device `cellar`, one a second, with a gap and one spike."""
    fields = {"type": "observation", "observer_id": "probe", "observer_type": "temperature"}
    fields |= {"object": "0", "created_at": START_MS, "context": {"unit": "°C"}}
    shape = split(encode(fields | {"subject": "cellar", "confidence": 1.0}))[0]
    seconds = [second for second in range(SECONDS) if second not in GAP]
    times = [START_MS + 1000 * second for second in seconds]
    texts = ["99.0" if second == SPIKE_AT else f"1{second % 3}.0" for second in seconds]
    with DataFolder(data) as folder, folder.database.transaction():
        folder.devices.add(device := new_device("cellar", "usb"))
        boot = folder.boots.begin(device.id, os.urandom(8), 1)
        stamp = Stamp(folder.keys.gateway_did, "cellar", boot.label, "synced")
        segment = Segment(list(range(len(times))), times, times, [texts])
        folder.segments.append(boot, shape, stamp, segment)
        boot.next_seq = boot.stored = len(times)
        folder.boots.save(boot)
        folder.segments.compact()


def add_robots_work(data):
    """Two memories an hour apart, and a goal that failed on the cellar's last reading."""
    with SpatioTemporalMemory(data) as memory:
        memory.add("oil on the floor", 3, 4, timestamp=START_MS / 1000)
        memory.add(f"a sign that says {MARKUP}", -2, 1, timestamp=START_MS / 1000 + 3600)
    with Robot(data, "rover") as robot, Store(data) as store:
        (last,) = store.query(device="cellar", order="newest", limit=1)["results"]
        robot.rule("never hurry")
        goal = robot.goal("Keep the cellar warm").subgoal("Light the stove")
        goal.fail(MARKUP, last["content_address"])


def furnished(site):
    """A gateway on a store with a past, and a board that has just spoken. Returns its address."""
    add_past(site.data)
    add_robots_work(site.data)
    config = site.enrol("boiler", None, "--place", MARKUP, "--pose", "1,2")
    _, url = serving(site)
    site.board(config, BOARD).finish()
    return url
