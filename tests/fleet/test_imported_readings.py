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


def undo(station):
    (listed,) = json.loads(succeed(station.data, "undo", "--json"))
    succeed(station.data, "undo", listed["id"])
    station.sync()


def address_of(station, value):
    (found,) = station.store.query(observer_id="n", object=str(value))["results"]
    return found["content_address"]


@pytest.mark.parametrize("sealed", [True, False], ids=["sealed", "in the journal"])
@pytest.mark.parametrize("order", [1, -1], ids=["the original first", "the copy first"])
def test_an_undo_leaves_their_originals(fleet, north, south, tmp_path, order, sealed):
    north.count(0, 5)
    carry(north, south, tmp_path)
    north.count(5, 7)
    for station in (north, south)[::order]:
        if sealed:
            station.seal()
        station.sync()
    undo(south)
    north.sync()
    assert fleet.values() == list(range(7)) and fleet.faults() == []


@pytest.mark.parametrize("cited_at", ["north", "south"])
def test_an_undo_leaves_an_original_that_is_a_whole_grain_on_one_side(
    fleet, north, south, tmp_path, cited_at
):
    north.count(0, 5)
    carry(north, south, tmp_path)
    station = north if cited_at == "north" else south
    with station.folder.writing.transaction():
        station.folder.writing.row(address_of(station, 2))
    assert station.folder.grains.find(address_of(station, 2))
    south.sync()
    north.sync()
    assert fleet.values() == list(range(5))
    undo(south)
    north.sync()
    assert fleet.values() == list(range(5)) and fleet.faults() == []


def test_of_two_that_yielded_to_an_undone_import_one_counts(fleet, north, south, tmp_path):
    north.count(0, 5)
    carry(north, south, tmp_path)
    succeed((west := fleet.gateway("west")).data, "import", tmp_path / "all.mg")
    for station in (south, west, north):
        station.sync()
    undo(south)
    for station in (west, north):
        station.sync()
        assert fleet.values() == list(range(5))
    undo(west)
    north.sync()
    assert fleet.values() == list(range(5)) and fleet.faults() == []


def test_an_undo_elsewhere_does_not_bring_back_a_deleted_reading(fleet, north, south, tmp_path):
    north.count(0, 5)
    carry(north, south, tmp_path)
    succeed((west := fleet.gateway("west")).data, "import", tmp_path / "all.mg")
    for station in (north, south, west):
        station.sync()
    north.store.delete(address_of(north, 2))
    north.sync()
    undo(west)
    south.sync()
    assert fleet.values() == [0, 1, 3, 4] and fleet.faults() == []
