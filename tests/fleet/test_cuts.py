"""The link is cut and either side is killed in mid-pass. Nothing is lost, and nothing doubled."""

import contextlib
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from grainwire.fleet.passes import Replication
from grainwire.store.opening import open_hub
from grainwire.store.postgres.connection import UnreachableError
from grainwire.store.sqlite import replica as replica_outbox
from grainwire.store.sqlite.folder import DataFolder
from support.fleet import Fleet
from support.memories import fact
from support.site import Process
from support.wire import Wire


def fill(station, monkeypatch=None):
    if monkeypatch:
        monkeypatch.setattr(replica_outbox, "_ENTRIES_A_BATCH", 4)
    for first in range(0, 300, 100):
        station.count(first, first + 100)
        station.seal()
        old, doomed = station.store.put_batch([fact(), fact(user_id="ann")])
        station.store.supersede(old, fact(derived_from=[old]))
    station.store.delete(doomed)
    station.count(300, 310)


def assert_whole(fleet, station):
    assert fleet.values() == list(range(310)) and not fleet.faults()
    assert list(fleet.store.blobs(superseded=True)) == list(station.store.blobs(superseded=True))


@pytest.fixture
def wire(postgres):
    with contextlib.closing(Wire(postgres.port)) as made:
        yield made


@pytest.mark.parametrize("fate", ["cut", "lose the answer"])
def test_a_cut_at_each_copy_and_commit(fleet, north, wire, monkeypatch, fate):
    fill(north, monkeypatch)
    north.url = wire.url(north.url)
    for allowed in itertools.count():
        points = itertools.count()

        def on_send(data, allowed=allowed, points=points):
            is_point = b"COMMIT\0" in data or data[:1] == b"d"  # the second is COPY's data
            return fate if is_point and next(points) == allowed else None

        wire.on_send = on_send
        with contextlib.suppress(UnreachableError):
            north.sync()
            break
        assert not fleet.faults()
    assert allowed > 5
    assert_whole(fleet, north)


def test_the_gateway_is_killed(fleet, north, wire):
    fill(north)
    reached, killed = threading.Event(), threading.Event()

    def on_send(data):
        if b"address_chunks (" in data:
            reached.set()
            killed.wait(60)

    wire.on_send = on_send
    process = Process(
        [sys.executable, "-m", "grainwire", "sync", wire.url(north.url), "--data", north.data]
    )
    try:
        assert reached.wait(60), process.output
    finally:
        process.kill()
        killed.set()
    assert fleet.values() == []
    north.sync()
    assert_whole(fleet, north)


def test_the_hub_is_killed(spare_servers, tmp_path, monkeypatch):
    server = spare_servers[0]
    with (
        contextlib.closing(Fleet(server, tmp_path)) as fleet,
        contextlib.closing(Wire(server.port)) as wire,
    ):
        north = fleet.gateway("north")
        fill(north, monkeypatch)
        north.url, copies = wire.url(north.url), itertools.count()
        wire.on_send = lambda data: (
            b"address_chunks (" in data and next(copies) == 1 and server.kill()
        )
        with pytest.raises(UnreachableError, match="lost the hub"):
            north.sync()
        server.start()
        assert 0 < len(fleet.values()) < 310
        north.sync()
        assert_whole(fleet, north)


def test_first_syncs_at_once_make_one_hub(fleet, north, south, monkeypatch):
    fill(north, monkeypatch)
    south.store.put(fact(subject="south"))
    fresh, together = Fleet(fleet.postgres, fleet.path), threading.Barrier(4)

    def sync(data):
        with DataFolder(data) as folder:
            together.wait(30)
            with open_hub(fresh.url) as hub:
                return Replication(folder, hub).run().readings

    with contextlib.closing(fresh), ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(sync, [north.data, north.data, south.data, south.data])) == 310
        assert (
            len(fresh.hub.members.all()) == 3 and fresh.store.query(subject="south")["total"] == 1
        )
        assert fresh.values() == list(range(310)) and not fresh.faults()
