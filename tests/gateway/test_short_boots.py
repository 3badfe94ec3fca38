"""A board that starts anew for each reading: its boots share segments, and lose nothing by it."""

from hashlib import sha256

import pytest

from grainwire import Store
from grainwire.store.filter import Filter
from grainwire.store.sqlite.folder import DataFolder
from support.commands import succeed
from support.desk import DEVICE, OFFSET
from support.disks import pages_of, zero
from support.memories import fact


@pytest.fixture
def sealed(desk):
    desk.restart_for_each(0, 30)
    desk.pairs = sorted(desk.folder.readings.pairs(Filter()))
    desk.folder.segments.compact()
    return desk


def rows(desk, table):
    return desk.folder.database.one(f"SELECT count(*) FROM {table}")


def is_whole(desk):
    return "whole" in succeed(desk.folder.path, "verify")


def test_they_are_one_segment_with_the_same_grains(sealed):
    folder = sealed.folder
    assert [rows(sealed, table) for table in ("segments", "stamps", "boot_notes")] == [1, 1, 1]
    assert sorted(folder.readings.pairs(Filter())) == sealed.pairs and is_whole(sealed)
    assert sealed.values() == list(range(30)) and folder.boots.totals()[DEVICE].boots == 30
    assert folder.boots.latest(DEVICE).clock == "synced"
    for grain in sealed.pairs[7]:
        assert folder.readings.grain(sha256(grain).digest()) == grain
        seal = folder.seal_of(sha256(grain).hexdigest())
        assert seal.intact and seal.covers == 30
    (sensor,) = folder.series.sensors()
    assert [reading.values[""] for reading in folder.source.newest([sensor])] == [29]
    assert sum(b.size for b in folder.series.buckets(sensor, "", OFFSET + 3, OFFSET + 9, 2)) == 6


def test_a_repeat_is_known_after_the_seal(sealed):
    sealed.restart()
    sealed.restart_for_each(0, 35)
    assert sealed.values() == list(range(35)) and is_whole(sealed)
    assert sealed.folder.boots.totals()[DEVICE].boots == 35


def test_a_follower_gets_each_once_across_the_seal(desk):
    feed = desk.folder.raw_feed()
    desk.restart_for_each(0, 4)
    found = feed.poll()
    desk.restart_for_each(4, 9)
    desk.folder.segments.compact()
    assert [reading.values[""] for reading in found + feed.poll()] == list(range(9))


def test_pruning_keeps_the_one_that_is_cited(sealed):
    cited = sealed.pairs[0][1]
    with Store(sealed.folder.path) as store:
        store.put(fact(derived_from=[address := sha256(cited).hexdigest()]))
        succeed(sealed.folder.path, "prune", "--before", OFFSET + 10)
        assert sealed.values() == list(range(30))
        succeed(sealed.folder.path, "prune", "--before", OFFSET + 100)
        assert sealed.values() == [] and store.get_blob(address) == cited and is_whole(sealed)
    assert sealed.folder.boots.totals()[DEVICE][1:] == (0, 0, 0, 30)


def test_their_device_is_removed(sealed):
    assert "30" in succeed(sealed.folder.path, "device", "remove", "boiler", "--yes")
    assert rows(sealed, "segments") == 0 and is_whole(sealed)


@pytest.mark.parametrize("lost", ["boots", "audit", "segments"])
def test_a_repair_keeps_or_refills_them(sealed, tmp_path, lost):
    data = sealed.folder.path
    succeed(data, "backup", tmp_path / "b.db")
    sealed.folder.close()
    zero(data, pages_of(data, lost)[0])
    assert ", 0 lost" in succeed(data, "repair", "--from", tmp_path / "b.db")
    with DataFolder(data) as folder:
        assert sorted(folder.readings.pairs(Filter())) == sealed.pairs and is_whole(sealed)
