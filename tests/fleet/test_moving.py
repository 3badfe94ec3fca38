"""A board moves to another gateway, and each of its readings counts once."""

import pytest

from grainwire import SigningKey
from grainwire.fleet import moving
from grainwire.oms.errors import GrainwireError
from grainwire.service.status import status
from grainwire.store.keys import DeviceKey
from grainwire.store.opening import open_hub
from support.desk import COUNTER, KEY
from support.memories import addresses


def give(station, name, to):
    with open_hub(station.url) as hub:
        moving.give(station.folder, hub, station.member, name, to.name)
    station.sync()


def board(folder, name):
    return next(device for device in status(folder)["devices"] if device["name"] == name)


def test_a_board_moves_with_its_key_and_comes_back(fleet, north, south):
    south.sync()
    north.count(0, 20)
    north.sync()
    give(north, "north-board", south)
    assert KEY.hex() not in str(fleet.sql("SELECT h::text FROM grainwire.handovers h"))
    assert south.sync().boards == ["north-board"] and south.sync().boards == []
    south.desk.count(15, 30, device=north.device)  # five of them were stored, but never acked
    assert south.desk.last_ack() == (False, 30) and south.desk.values() == list(range(20, 30))
    give(south, "north-board", north)
    assert north.sync().boards == ["north-board"]
    north.count(28, 35)
    for station in (north, south):
        station.sync()
        assert not list(station.folder.faults(lambda _count: None))
    assert fleet.values() == list(range(35)) and not fleet.faults()
    moved = board(fleet.hub, "north-board")
    assert (moved["stored"], moved["lost"], moved["revoked"]) == (35, 0, False)
    assert fleet.sql("SELECT count(sealed) FROM grainwire.handovers") == [(0,)]


@pytest.mark.parametrize("sealed", [False, True])
def test_a_board_is_taken_from_a_dead_gateway_that_later_returns(fleet, north, south, sealed):
    north.count(0, 10)
    north.sync()
    north.count(10, 20)
    with open_hub(south.url) as hub:
        device = moving.take_over(south.folder, hub, "north-board", None)
    south.folder.keys.save(device.id, [DeviceKey(1, KEY)])
    south.desk.count(8, 30, device=north.device)
    assert board(south.folder, "north-board")["lost"] == 0
    south.sync()
    north.sync()
    for station in (south, north) if sealed else ():
        station.seal()
        station.sync()
    assert fleet.values() == list(range(30)) and not fleet.faults()
    assert board(fleet.hub, "north-board")["stored"] == 30
    assert all(map(fleet.store.exists, addresses(north.store.query())))


def test_other_readings_under_the_same_numbers_both_count(fleet, north, south):
    north.count(0, 5, shared=True)
    south.desk.send(0, [(COUNTER, 9, [99])])
    for station in (north, south):
        station.sync()
    assert fleet.values() == [0, 1, 2, 3, 4, 99]


def test_a_move_that_cannot_work_changes_nothing(fleet, north, south):
    north.sync()
    with pytest.raises(GrainwireError, match="no gateway named 'south' has synced"):
        give(north, "north-board", south)
    south.desk.enrol("north-board", b"another!")
    south.sync()
    with pytest.raises(GrainwireError, match="another device named"):
        give(north, "north-board", south)
    with pytest.raises(GrainwireError, match="choose with --from"):
        moving.take_over(north.folder, fleet.hub, "north-board", None)
    assert north.folder.devices.find("north-board")


def test_only_its_receiver_opens_an_envelope():
    sender, receiver, other = (SigningKey.generate() for _ in range(3))
    sealed = moving.seal(b"secret", sender, receiver.did)
    assert moving.unseal(sealed, sender.did, receiver) == b"secret"
    altered = sealed[:40] + bytes([sealed[40] ^ 1]) + sealed[41:]
    for given in (
        (sealed, sender.did, other),
        (sealed, other.did, receiver),
        (altered, sender.did, receiver),
    ):
        with pytest.raises(GrainwireError, match="damaged"):
            moving.unseal(*given)
