"""Following readings from another process than the gateway's, and bringing them up to date."""

import asyncio
import json
import sqlite3
import tarfile
import urllib.request
from contextlib import closing, contextmanager
from itertools import islice

import pytest

from grainwire import Store
from grainwire.service.live import bring_up_to_date
from grainwire.store import following
from grainwire.store.sqlite.folder import DataFolder
from grainwire.times import now_ms
from processes import enrolled, free_port
from support.needs import ROOT
from support.site import Site

# Each line that it is sent is a statement to run, between polls.
OBEDIENT = """
    import select
    force = node.sensor("force", "force", unit="N", decimals=1, live=True)
    grip = node.sensor("grip", "angle", channels=("left", "right"), live=True)
    while not node.time():
        node.poll()
        time.sleep(0.002)
    force.record(-1), grip.record((0, 0)), counter.record(0)
    assert node.flush(30000)
    print("ready")
    while True:
        if select.select([sys.stdin], [], [], 0.002)[0]:
            exec(sys.stdin.readline())
            print("done")
        node.poll()
"""


class Rig:
    def __init__(self, site):
        self.site, self.http = site, f"127.0.0.1:{free_port()}"
        config = enrolled(site.data, "wrist", site.url)
        self.start_gateway()
        self.board = site.board(config, OBEDIENT, "cpython")
        self.board.expect("ready")
        self.store = site.closing(Store(site.data))

    def start_gateway(self):
        listen = ("--listen", f"127.0.0.1:{self.site.port}")
        self.gateway = self.site.gateway(*listen, "--http", self.http)

    def run(self, statement):
        self.board.popen.stdin.write(statement.encode() + b"\n")
        self.board.popen.stdin.flush()
        self.board.expect("done")

    def bring_up_to_date(self, name="wrist", timeout_s=30):
        with DataFolder(self.site.data) as folder:
            device = folder.devices.named(name).id
        return bring_up_to_date(self.site.data, [device], timeout_s)[device]

    @contextmanager
    def no_commits(self):
        with closing(sqlite3.connect(self.site.data / "grainwire.db", timeout=30)) as database:
            database.execute("BEGIN IMMEDIATE")
            yield


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("live"))) as site:
        yield Rig(site)


def take(follower, count):
    return [follower.get(30) for _ in range(count)]


def test_a_live_reading_comes_before_its_commit_and_only_once(rig):
    with (
        rig.store.follow(live=True, device="wrist") as live,
        rig.store.follow(type="force") as late,
    ):
        with rig.no_commits():
            rig.run("force.record(12.5), grip.record((3, 4)), counter.record('open')")
            force, grip, word = take(live, 3)
            assert not rig.store.exists(force.address) and late.get(0) is None
        assert (force.device, force.sensor, force.unit, force.value) == (
            "wrist",
            "force",
            "N",
            12.5,
        )
        assert (grip.channels, word.value) == ({"left": 3, "right": 4}, "open")
        assert late.get(30) == force
        assert rig.store.get(force.address)["timestamp_ms"] == force.time_ms
        live.read_commits()
        assert live.get(0) is None
    assert list(live) == []


def test_a_crash_of_the_gateway_doubles_nothing_and_keeps_the_order(rig):
    with rig.store.follow(live=True, observer_id="force") as live:
        with rig.no_commits():
            rig.run("for n in range(50): force.record(n), node.poll()")
            readings = take(live, 50)
            rig.gateway.kill()
        rig.run("for n in range(50, 100): force.record(n)")
        rig.start_gateway()
        readings += take(live, 50)
        rig.run("force.record(100), node.flush(30000)")
        live.read_commits()
        assert [one.value for one in readings + take(live, 1)] == list(range(101))
        assert live.get(0) is None
        assert all(rig.store.exists(one.address) for one in readings)


def test_async_readers_and_http_get_corrected_values(rig):
    async def first_two():
        async with rig.store.follow(live=True, observer_id="grip") as live:
            await asyncio.to_thread(rig.run, "grip.record((1, 2)), grip.record((3, 4))")
            found = []
            async for reading in live:
                found.append(reading)
                if len(found) == 2:
                    live.close()
            return found

    rig.site.cli("sensor", "calibrate", "wrist/grip", "--offset", "10")
    url = f"http://{rig.http}/api/v1/stream?live=true&observer=grip"
    with urllib.request.urlopen(url, timeout=30) as stream, rig.no_commits():
        readings = asyncio.run(first_two())
        events = [
            json.loads(line[5:])
            for line in islice((line for line in stream if line[:5] == b"data:"), 2)
        ]
    assert [one.value for one in readings] == [{"left": 11, "right": 12}, {"left": 13, "right": 14}]
    assert [(e["channels"], e["content_address"]) for e in events] == [
        (one.channels, one.address) for one in readings
    ]


def test_a_slow_reader_is_told_what_it_skipped(rig, monkeypatch):
    monkeypatch.setattr(following, "MAX_WAITING", 10)
    with rig.store.follow(live=True, observer="n") as slow, rig.store.follow(observer="n") as late:
        rig.run("[counter.record(n) for n in range(100)], node.flush(30000)")
        slow.read_commits()
        assert [(one.value, one.skipped) for one in take(slow, 2)] == [(90, 90), (91, 0)]
        assert slow.skipped == 90
        assert [one.value for one in take(late, 100)] == list(range(100))


def test_a_board_is_brought_up_to_the_moment_or_is_said_not_to_be(rig):
    for value in range(500, 505):
        rig.run(f"counter.record({value})")
        called_ms = now_ms()
        found = rig.bring_up_to_date()
        assert found.is_current and found.until_ms >= called_ms - 2
        newest = rig.store.query(observer_id="n", order="newest", limit=1)["results"][0]
        assert newest["grain"]["object"] == str(value)
    with rig.no_commits():
        rig.run("counter.record(505)")
        late = rig.bring_up_to_date(timeout_s=0.2)
    assert not late.is_current and late.reason
    assert rig.bring_up_to_date().is_current
    held = rig.store.query(observer_id="n", order="newest", limit=1)["results"][0]["grain"]
    # The board may have answered one more prompt before it took that reading.
    assert held["object"] == "505" and found.until_ms <= late.until_ms <= held["created_at"] + 2


def test_a_released_board_is_followed_bounded_and_brought_up_to_date(rig):
    config = enrolled(rig.site.data, "old", rig.site.url)
    with tarfile.open(ROOT / "tests/released/b333a39/firmware.tar.xz") as archive:
        archive.extractall(config.parent / "released", filter="data")
    library = next((config.parent / "released").rglob("grainlet")).parent
    program = "for n in range(10**6): counter.record(n), node.poll(), time.sleep(0.01)"
    with rig.store.follow(live=True, device="old") as live:
        board = rig.site.board(config, program, "cpython", env={"PYTHONPATH": str(library)})
        assert [one.value for one in take(live, 60)] == list(range(60))
    called_ms = now_ms()
    assert rig.bring_up_to_date("old").is_current
    newest = rig.store.query(device="old", order="newest", limit=1)["results"][0]
    assert newest["grain"]["timestamp_ms"] >= called_ms - 2
    with urllib.request.urlopen(f"http://{rig.http}/api/v1/devices") as answer:
        assert all(one["clock_bound_ms"] > 0 for one in json.load(answer)["devices"])
    assert rig.site.cli("status").count(" ±") == 2
    board.kill()


def test_what_cannot_be_followed_is_refused(tmp_path):
    with Store(tmp_path / "data") as store:
        with pytest.raises(TypeError, match="follow takes no since"):
            store.follow(since="1h")
        with pytest.raises(TypeError, match="sensr is not a filter"):
            store.follow(sensr="force")
        waiting = store.follow(live=True)  # no gateway runs yet
    assert list(waiting) == []
    found = bring_up_to_date(tmp_path / "data", [b"12345678"], 1)[b"12345678"]
    assert not found.is_current and "not running" in found.reason
