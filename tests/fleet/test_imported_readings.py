"""Readings that one gateway exported and another imported reach the hub, and count once there."""

import json

import pytest

from grainwire.store.filter import Filter
from support.commands import succeed


def carry(source, target, tmp_path):
    succeed(source.data, "export", tmp_path / "all.mg")
    succeed(target.data, "import", tmp_path / "all.mg")


def test_they_go_up_with_their_bytes_and_an_undo_follows(fleet, north, south, tmp_path):
    north.count(0, 5)
    carry(north, south, tmp_path)
    feed = fleet.hub.feed()
    assert south.sync().readings == 5 and feed.poll() == []
    assert list(fleet.hub.readings.pairs(Filter())) == list(north.folder.readings.pairs(Filter()))
    assert fleet.values() == list(range(5)) and fleet.faults() == []
    (listed,) = json.loads(succeed(south.data, "undo", "--json"))
    succeed(south.data, "undo", listed["id"])
    south.sync()
    assert fleet.values() == [] and fleet.faults() == []


@pytest.mark.parametrize("order", [1, -1], ids=["the original first", "the copy first"])
def test_they_count_once_beside_their_originals(fleet, north, south, tmp_path, order):
    north.count(0, 5)
    carry(north, south, tmp_path)
    north.count(5, 7)
    for station in (north, south)[::order]:
        station.sync()
    north.seal()
    north.sync()
    assert fleet.values() == fleet.values(device="north-board") == list(range(7))
    assert [sensor.device for sensor in fleet.hub.series.sensors()] == ["north-board"]
    assert fleet.faults() == []
