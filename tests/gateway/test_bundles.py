"""The journal's bundles: the same readings as by the plain path, to every reader."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grainwire.ingest.ledger import Ledger
from grainwire.store.filter import Filter
from grainwire.store.sqlite.folder import DataFolder
from support import reference
from support.commands import attempt, succeed
from support.desk import COUNTER, DEVICE, OFFSET, SYNC, Desk
from support.disks import flip

OTHER = b"other-id"
SENSORS = [
    COUNTER,
    reference.definition("100%b", "temperature", decimals=2, unit="°C"),
    reference.definition("fine", "ratio", decimals=18),
    reference.definition("long" * 97, "counter"),  # some of its values make too large a grain
    reference.definition("one", "imu", channels=("x",)),
]
VALUES = st.integers(-300, 300) | st.integers(-(2**63), 2**64 - 1)
READINGS = st.tuples(st.sampled_from(SENSORS + SENSORS[:2] * 6), st.integers(0, 900), VALUES)
SYNCS = st.sampled_from(
    [SYNC, SYNC, reference.sync(0, OFFSET - 700), reference.sync(0, -500), reference.NO_SYNC]
)
RUNS = st.tuples(
    st.sampled_from([DEVICE, OTHER]),
    st.lists(READINGS, min_size=1, max_size=5),
    SYNCS,
    st.sampled_from(["queue", "commit", "commit", "twice", "seal", "move"]),
)


def play(path, runs):
    desk = Desk(path)
    desk.folder.database.run("PRAGMA synchronous = OFF")
    desk.enrol("other", OTHER)
    firsts = {DEVICE: 0, OTHER: 0}
    for device, readings, own_sync, then in runs:
        rows = [(definition, uptime, [value]) for definition, uptime, value in readings]
        sent = {"own_sync": own_sync, "latest": reference.sync(950, OFFSET), "device": device}
        for _ in range(1 + (then == "twice")):
            desk.send(firsts[device], rows, commit=then != "queue", **sent)
        firsts[device] += len(rows)
        if then == "seal":
            desk.folder.segments.compact()
        if then == "move":
            moved = desk.folder.devices.with_id(device)
            desk.folder.devices.update(type(moved)(device, "", "usb", "shed"), OFFSET + 400)
    desk.committer.commit()
    with desk.folder as folder:
        assert list(folder.faults(lambda _: None)) == []
        grains = sorted(folder.readings.pairs(Filter()))
        did = folder.keys.gateway_did.encode()
        grains = [(own, upgraded.replace(did, b"")) for own, upgraded in grains]
        return grains, desk.quarantined(), desk.acks, list(folder.boots.all())


@settings(max_examples=40)
@given(st.lists(RUNS, min_size=1, max_size=8))
def test_the_fast_path_stores_refuses_and_acks_as_the_plain_one(runs):
    with tempfile.TemporaryDirectory() as scratch:
        fast = play(Path(scratch) / "fast", runs)
        with patch.object(Ledger, "enter_numbers", lambda *_: False):
            assert fast == play(Path(scratch) / "plain", runs)


@pytest.fixture
def live(desk):
    """Two boards of 40 sensors, in five commits. A value is 100 times sensor plus commit."""
    desk.enrol("other", OTHER)
    sensors = [reference.definition(f"s{n}", "counter") for n in range(40)]
    for turn in range(5):
        rows = [(one, turn * 10, [100 * n + turn]) for n, one in enumerate(sensors)]
        desk.send(40 * turn, rows, commit=False)
        desk.send(40 * turn, rows, device=OTHER)
    return desk


def test_a_commit_is_few_rows_and_every_reader_finds_its_own(live):
    folder = live.folder
    assert folder.database.all("SELECT count(*), sum(count) FROM journal") == [(10, 400)]
    for _ in ("in the journal", "sealed"):
        assert live.values(device="other", observer_id="s7") == [700, 701, 702, 703, 704]
        assert folder.readings.count(Filter(observer_id="s7", since_ms=OFFSET + 20)) == 6
        assert folder.readings.count(Filter()) == 400
        sensors = folder.series.sensors()
        newest = {(r.sensor.device, r.values[""]) for r in folder.source.newest(sensors)}
        assert newest == {(name, 100 * n + 4) for name in ("boiler", "other") for n in range(40)}
        (sensor,) = (one for one in sensors if one[:2] == ("other", "s39"))
        (bucket,) = folder.series.buckets(sensor, "", None, None, 1)
        assert (bucket.size, bucket.minimum, bucket.maximum) == (5, 3900, 3904)
        assert {(s.first_ms, s.last_ms) for s in folder.source.stays()} == {(OFFSET, OFFSET + 40)}
        assert list(folder.faults(lambda _: None)) == []
        folder.segments.compact()


def test_what_another_process_changes_counts_at_the_next_commit(live):
    with DataFolder(live.folder.path) as other:
        other.segments.compact()
    succeed(live.folder.path, "prune", "--before", OFFSET + 1000)
    live.count(200, 203)
    boot = live.folder.boots.latest(DEVICE)
    assert (boot.stored, boot.removed) == (3, 200) and live.values() == [200, 201, 202]
    assert list(live.folder.faults(lambda _: None)) == []


def test_a_device_is_removed_from_bundles_that_it_shares(live):
    succeed(live.folder.path, "device", "remove", "boiler", "--yes")
    assert len(live.values()) == len(live.values(device="other")) == 200
    assert "whole" in succeed(live.folder.path, "verify")


def test_a_flipped_bit_costs_one_bundle_until_a_repair_and_then_one_reading(live):
    data = live.folder.path
    live.folder.close()
    flip(data, "journal", "data", 2)
    assert "journal row 2" in attempt(data, "verify").out
    with DataFolder(data) as folder:
        folder.segments.compact()
        assert len(list(folder.readings.query(Filter()))) == 400 - 16
    assert "399 kept, 0 refilled, 1 lost" in succeed(data, "repair")


def test_a_damaged_sensor_keeps_no_other_from_its_seal_and_is_not_sealed_wrong(live):
    database = live.folder.database
    damage = "UPDATE shapes SET sample = CAST(replace(sample, ?, ?) AS BLOB) WHERE id = 1"
    database.run(damage, ("counter", "cointer"))
    live.folder.segments.compact()
    assert database.all("SELECT shape, count FROM journal") == [(1, 5)]
    assert len(live.values()) == 395
    database.run(damage, ("cointer", "counter"))
    assert len(live.values()) == 400 and list(live.folder.faults(lambda _: None)) == []
