"""A file system that is really full."""

import json
import random

import pytest

from support.commands import attempt, refuse, succeed
from support.desk import COUNTER, OFFSET, Desk
from support.disks import fill, small_disk
from support.site import counting, wait_for


@pytest.fixture
def disk(site):
    with small_disk(site.path / "disk", 8) as folder:
        site.data = folder / "data"
        yield folder


def deliver(desk, first):
    chance = random.Random(first)
    desk.send(first, [(COUNTER, n, [chance.getrandbits(30)]) for n in range(first, first + 300)])


def stock(data, readings=6000):
    desk = Desk(data)
    for first in range(0, readings, 300):
        deliver(desk, first)
    desk.folder.close()


def stored(data):
    return json.loads(succeed(data, "status", "--json"))["stored"]


def test_a_gateway_warns_stops_short_of_the_end_and_can_be_pruned(site, disk):
    desk, first, warned = Desk(site.data), 0, None
    while not desk.committer.trouble:
        deliver(desk, first)
        first += 300
        if first % 9000 == 0 and "nearly full" in succeed(site.data, "status"):
            warned = warned or first
    assert "is full" in desk.committer.trouble and "prune" in desk.committer.trouble
    assert warned < first - 9000 and desk.last_ack() == (False, first - 300)
    fill(disk)
    succeed(site.data, "retention", "set", "--max-size", "1GB")
    assert "removed 0 " not in succeed(site.data, "prune", "--before", OFFSET + first // 2)
    desk.committer.commit()
    assert (desk.committer.trouble, desk.last_ack()) == (None, (False, first))
    assert "whole" in succeed(site.data, "verify")


def test_when_another_program_has_filled_it(site, disk):
    stock(site.data)
    config = site.enrol("second")
    fill(disk)
    assert len(succeed(site.data, "query", "--format", "csv").splitlines()) == 6001
    succeed(site.data, "backup", site.path / "elsewhere.db")
    gateway = site.gateway()
    assert "nearly full" in site.cli("status")
    succeed(site.data, "device", "revoke", "boiler")
    assert "removed 6000" in succeed(site.data, "prune", "--before", OFFSET + 6000)
    site.board(config, counting(20)).finish()
    assert site.values() == list(range(20)) and "whole" in site.cli("verify")
    (disk / "filler").unlink()
    wait_for((site.data / "reserve").exists)
    gateway.stop()


def test_with_even_the_reserve_gone_it_can_be_read_and_nothing_is_half_done(site, disk):
    stock(site.data)
    (site.data / "reserve").unlink()
    fill(disk)
    (key,) = (site.data / "keys").glob("device-*")
    assert stored(site.data) == 6000
    succeed(site.data, "backup", site.path / "elsewhere.db")
    for command in (("device", "revoke", "boiler"), ("run", "--listen", "127.0.0.1:0")):
        assert "is full" in refuse(site.data, *command)
    assert attempt(site.data, "backup", disk / "here.db").code == 1
    assert key.exists() and sorted(path.name for path in disk.iterdir()) == ["data", "filler"]
    assert "whole: 6000" in succeed(site.data, "verify")
