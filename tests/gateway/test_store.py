import json
import sqlite3
import stat
from dataclasses import replace
from hashlib import sha256

import pytest

from grainwire import encode
from grainwire.oms.errors import GrainwireError
from grainwire.oms.grain import decode
from grainwire.store.filter import Filter
from grainwire.store.jumps import Jumps
from grainwire.store.retention import prune
from grainwire.store.sqlite import addresses
from grainwire.store.sqlite.folder import DataFolder
from support import reference
from support.commands import succeed
from support.desk import COUNTER, DEVICE, OFFSET

OTHER_SENSOR = reference.definition("m", "level")


def found(desk):
    return list(desk.folder.faults(lambda _: None))


@pytest.fixture
def filled(desk, monkeypatch):
    """3000 readings of two sensors, in segments under a deep index, and the last in the journal."""
    monkeypatch.setattr(addresses, "_NODE_ENTRIES", 3)
    for first in range(0, 3000, 300):
        desk.folder.segments.compact()
        numbers = range(first, first + 300)
        desk.send(first, [(COUNTER if n % 3 else OTHER_SENSOR, n, [n]) for n in numbers])
    return desk


def test_both_grains_come_back_by_address(filled):
    lookup = filled.folder.readings
    assert filled.folder.database.one("SELECT max(node) FROM address_chunks") >= 1 << 14
    for upgraded in list(lookup.query(Filter()))[::7]:
        assert lookup.grain(sha256(upgraded).digest()) == upgraded
        source = bytes.fromhex(decode(upgraded)["derived_from"][0])
        assert sha256(lookup.grain(source)).digest() == source
        assert lookup.grain(source[:4] + bytes(28)) is None
    assert found(filled) == []


def test_queries_merge_sensors_in_order(filled):
    assert filled.values() == list(range(3000))
    assert filled.values(since_ms=OFFSET + 299, until_ms=OFFSET + 2705) == list(range(299, 2705))
    assert filled.values(observer_id="m", since_ms=OFFSET + 2990) == [2991, 2994, 2997]
    assert len(filled.values(observer_type="counter", device="boiler")) == 2000
    assert filled.values(device="' OR 1 --") == []


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("DELETE FROM segments WHERE id = 3", "were stored, but"),
        ("DELETE FROM journal", "were stored, but"),
        ("UPDATE segments SET data = substr(data, 1, 40) WHERE id = 2", "segments row 2"),
        ("UPDATE journal SET data = (SELECT data FROM segments WHERE id = 1)", "journal row"),
        ("UPDATE segments SET last_ms = 0 WHERE id = 4", "segments row 4"),
        ("UPDATE stamps SET text = replace(text, 'boiler', 'kettle')", "ERR_INTEGRITY"),
        ("UPDATE shapes SET sample = CAST(replace(sample, 'level', 'bevel') AS BLOB)", "damaged"),
        ("UPDATE shapes SET observer_id = 'x'", "another sensor"),
        ("DELETE FROM address_chunks WHERE id = (SELECT max(id) FROM address_chunks)", "index"),
        ("UPDATE boots SET next_seq = 5", "do not add up"),
        ("DELETE FROM boots", "missing"),
        ("DELETE FROM devices", "no device"),
    ],
)
def test_verify_finds_damage(filled, damage, words):
    filled.folder.database.run(damage)
    assert words in "\n".join(found(filled))


def test_a_full_disk_is_survived_and_pruning_makes_room(filled):
    """Field case: home-assistant/core 117263 and 121909."""
    database = filled.folder.database
    pages = database.one("PRAGMA page_count")
    database.run(f"PRAGMA max_page_count = {pages}")
    first = 3000
    while not filled.committer.trouble:
        filled.count(first, first + 300)
        first += 300
    assert "full" in filled.committer.trouble
    assert filled.last_ack() == (False, first - 300)
    steps = list(prune(filled.folder, OFFSET + 2000, Jumps()))
    assert sum(steps) == 1800 and len(steps) > 3
    filled.committer.commit()
    assert (filled.committer.trouble, filled.last_ack()) == (None, (False, first))
    assert filled.values() == list(range(1800, first))
    assert database.one("PRAGMA page_count") == pages and found(filled) == []
    filled.count(0, 5)  # what was removed does not come back with a frame played again
    assert filled.folder.boots.totals()[DEVICE].removed == 1800 == filled.values()[0]


def test_bytes_written_are_few_at_a_steady_rate_and_none_when_idle(desk):
    """Field case: home-assistant/core 32596 and 86115."""
    desk.folder.database.run("PRAGMA wal_autocheckpoint = 0")
    log = desk.folder.path / "grainwire.db-wal"
    start = log.stat().st_size
    for first in range(0, 6000, 10):
        desk.uptime += 99
        desk.count(first, first + 10, commit=False)
        desk.committer.tick()
    desk.committer.commit()
    written = log.stat().st_size
    assert (written - start) / 6000 < 200
    for _ in range(500):
        desk.uptime += 20_000
        desk.receive(desk.frame())
        desk.committer.tick()
    assert log.stat().st_size == written and len(desk.values()) == 6000


def test_only_the_owner_can_read_the_folder(filled):
    for path in (filled.folder.path, *filled.folder.path.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_a_newer_store_is_refused_and_left_alone(tmp_path):
    with DataFolder(tmp_path) as folder:
        folder.database.run("PRAGMA user_version = 99")
    before = (tmp_path / "grainwire.db").read_bytes()
    with pytest.raises(GrainwireError, match="version 99, from a newer grainwire"):
        DataFolder(tmp_path)
    assert (tmp_path / "grainwire.db").read_bytes() == before


def test_newer_keys_and_upgrades_are_refused(filled):
    filled.folder.database.run(
        """UPDATE stamps SET text = replace(text, '"version": 1', '"version": 2')"""
    )
    filled.folder.database.run("UPDATE segments SET checksum = NULL")
    with pytest.raises(GrainwireError, match="newer"):
        filled.stored()
    (filled.folder.keys.folder / "gateway.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(GrainwireError, match="newer"):
        filled.folder.keys.once("gateway", "")


def test_another_programs_database_is_refused(tmp_path):
    other = sqlite3.connect(tmp_path / "grainwire.db")
    other.execute("CREATE TABLE theirs (x)")
    other.close()
    with pytest.raises(GrainwireError, match="another program"):
        DataFolder(tmp_path)


def test_readings_are_found_by_their_place_their_session_and_their_run(desk):
    fields = {"type": "observation", "observer_id": "n", "observer_type": "counter", "object": "0"}
    fields |= {"subject": "n", "confidence": 1.0, "created_at": OFFSET, "run_id": "run-7"}
    desk.send(0, [(None, 1, [encode(fields | {"session_id": "night"})])])
    desk.folder.devices.update(
        replace(desk.folder.devices.named("boiler"), place="cellar"), from_ms=1
    )
    desk.count(1, 4)
    for wanted, values in (
        ({"place": "cellar"}, [1, 2, 3]),
        ({"place": "attic"}, []),
        ({"run_id": "run-7", "session_id": "night"}, [0]),
        ({"run_id": "run-7", "place": "cellar"}, []),
    ):
        assert desk.values(**wanted) == values
        assert desk.folder.readings.count(Filter(**wanted)) == len(values)
    printed = succeed(desk.folder.path, "query", "--place", "cellar", "--format", "jsonl")
    assert len(printed.splitlines()) == 3
