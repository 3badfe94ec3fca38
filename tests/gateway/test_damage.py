"""Damage costs only what it touched: in reading, in ingest, in retention and in a repair."""

import hashlib
import json
import shutil
import sqlite3
import struct
from contextlib import closing
from random import Random

import pytest

from damage.original import PAGE, Original
from damage.trial import KINDS, Harm, Trial, harms
from grainwire import GrainwireError, Store
from grainwire.store.sqlite import checkup
from grainwire.store.sqlite.folder import DataFolder
from grainwire.store.sqlite.verify import record_faults
from support.commands import attempt, refuse, succeed
from support.desk import OFFSET, Desk
from support.disks import flip, pages_of, zero
from support.memories import addresses, denied, fact, guarded
from support.season import MINUTE, Plot, each

OTHER = b"other-id"


@pytest.fixture
def data(tmp_path):
    """20 segments of 300 readings, each in a page of its own."""
    desk = Desk(tmp_path / "data")
    desk.enrol("other", OTHER)
    for first in range(0, 6000, 300):
        desk.count(first, first + 300)
        desk.folder.segments.compact()
    desk.folder.close()
    return tmp_path / "data"


def values(data):
    lines = succeed(data, "query", "--device", "boiler", "--format", "jsonl").splitlines()
    return [int(json.loads(line)["grain"]["object"]) for line in lines]


def without(first, end):
    return [n for n in range(6000) if not first <= n < end]


def hurt(data, how):
    """Readings 1,500 to 1,799."""
    if how == "page":
        zero(data, pages_of(data, "segments")[5])
    else:
        flip(data, "segments", "data", 6)


@pytest.mark.parametrize("how", ["page", "bit"])
def test_reads_go_on_and_say_what_they_skipped(data, tmp_path, caplog, how):
    hurt(data, how)
    assert values(data) == without(1500, 1800)
    assert "skipped" in caplog.text and "grainwire repair" in caplog.text
    assert "exported 5700" in succeed(data, "export", tmp_path / "all.csv")
    with Store(data) as store:
        assert "segments" in store.query(limit=2000)["skipped"][0]
        assert "skipped" not in store.query(until=OFFSET + 300)
    with DataFolder(data) as folder:
        (sensor,) = folder.series.sensors()
        assert sum(b.size for b in folder.series.buckets(sensor, "", None, None, 9)) == 5700
        assert "segments" in next(filter(None, checkup.steps(folder)))
    assert "segments" in attempt(data, "verify").out and "damaged" in succeed(data, "status")
    assert "no backup was made" in refuse(data, "backup", tmp_path / "b.db")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all.csv", "data"]


@pytest.mark.parametrize("how", ["page", "bit"])
def test_pruning_goes_round_it(data, how):
    hurt(data, how)
    succeed(data, "prune", "--before", OFFSET + 3000)
    assert values(data)[-3000:] == list(range(3000, 6000))
    assert len(values(data)) <= 4200  # SQLite cannot free the pages next to a lost one
    assert "300 lost" in succeed(data, "repair") and "whole" in succeed(data, "verify")


def test_a_resend_into_damage_holds_up_nobody(data):
    hurt(data, "page")
    desk = Desk(data, enrolled=True)
    desk.count(1500, 1800, commit=False)
    desk.count(6000, 6010, commit=False)
    desk.count(0, 10, device=OTHER)
    for _ in range(3):
        desk.committer.commit()
    assert desk.committer.trouble is None and desk.values(device="other") == list(range(10))
    assert desk.values(device="boiler") == [*without(1500, 1800), *range(6000, 6010)]


def test_a_wrong_count_gets_no_ack_and_holds_up_no_other_board(data):
    with closing(sqlite3.connect(data / "grainwire.db")) as database, database:
        database.execute("UPDATE boots SET next_seq = next_seq + 8192")
    desk = Desk(data, enrolled=True)
    desk.count(6000, 6010, commit=False)
    desk.count(0, 10, device=OTHER)
    assert "repair" in desk.committer.trouble and len(desk.acks) == 1
    assert desk.values(device="other") == list(range(10))
    desk.folder.close()
    assert "0 lost" in succeed(data, "repair")
    desk = Desk(data, enrolled=True)
    desk.count(6000, 6010)
    assert desk.values(device="boiler") == list(range(6010))


def test_a_repair_counts_the_loss_and_a_later_one_refills_it(data, tmp_path):
    assert "nothing to repair" in succeed(data, "repair")
    succeed(data, "backup", tmp_path / "b.db")
    (tmp_path / "b.db").rename(away := tmp_path / "away.db")
    hurt(data, "page")
    damaged = (data / "grainwire.db").read_bytes()
    assert "readings: 5700 kept, 0 refilled, 300 lost" in succeed(data, "repair")
    (aside,) = data.glob("grainwire.db.damaged-*")
    assert aside.read_bytes() == damaged and "whole" in succeed(data, "verify")
    status = json.loads(succeed(data, "status", "--json"))
    assert (status["lost"], status["store"]["damage"]) == (300, None)
    succeed(data, "prune", "--before", OFFSET + 600)  # which the backup must not undo
    assert "5100 kept, 300 refilled, 0 lost" in succeed(data, "repair", "--from", away)
    assert values(data) == without(0, 600) and "whole" in succeed(data, "verify")
    assert json.loads(succeed(data, "status", "--json"))["lost"] == 0


def test_a_repair_takes_nothing_from_another_gateways_backup(data, tmp_path):
    with Desk(tmp_path / "neighbour").folder:
        succeed(tmp_path / "neighbour", "backup", tmp_path / "theirs.db")
    (tmp_path / "notes.txt").write_text("no backup at all")
    for name in ("theirs.db", "notes.txt"):
        assert f"{name} is no backup" in refuse(data, "repair", "--from", tmp_path / name)
    assert not list(data.glob("*damaged*")) and not list(data.glob(".*"))


def test_the_log_of_a_killed_gateway_counts_though_the_first_page_is_gone(data, tmp_path):
    desk = Desk(data, enrolled=True)
    desk.count(6000, 6010)
    shutil.copytree(data, killed := tmp_path / "killed")
    zero(killed, 1)
    succeed(killed, "repair")
    assert values(killed) == list(range(6010))


def test_damage_frees_no_grain_from_its_policy(data):
    with Store(data) as store:
        locked = store.put(guarded("locked", scope="subtree"))
        child = store.put(fact(derived_from=[locked]))
    flip(data, "grains", "blob", 1)
    with Store(data) as store:
        assert addresses(store.query(type="fact")) == [child]
        with pytest.raises(GrainwireError, match="grain 1 is damaged"):
            store.delete(child)


def test_a_repair_does_not_bless_a_forgery(data):
    with Store(data) as store:
        locked = store.put(guarded("locked"))
    with closing(sqlite3.connect(data / "grainwire.db")) as database, database:
        database.execute("UPDATE grains SET ended_ms = 1, state = CAST('{}' AS BLOB)")
        forged = fact(object="forged")
        database.execute(
            "INSERT INTO grains (address, time_ms, stored_ms, type, blob) VALUES (?, 1, 1, ?, ?)",
            (hashlib.sha256(forged).digest(), "fact", forged),
        )
        database.execute("UPDATE devices SET name = 'renamed' WHERE name = 'other'")
    succeed(data, "repair")
    assert "renamed" not in succeed(data, "device", "list")
    with Store(data) as store, denied():
        assert addresses(store.query(type="fact")) == [locked]
        store.delete(locked)


def test_damaged_content_is_left_out_of_a_backup_and_refilled_from_one(data, tmp_path):
    with DataFolder(data) as folder:
        uri = "cas://sha256:" + folder.content.put([b"a picture"])[0]
        Store.over(folder).put(fact(content_refs=[{"uri": uri, "modality": "image"}]))
    succeed(data, "backup", tmp_path / "good.db")
    (file,) = data.glob("content/sha256/*/*")
    file.write_bytes(b"a pixture")
    assert "leaves out" in attempt(data, "backup", tmp_path / "later.db").error
    assert "1 content files were refilled" in succeed(data, "repair")
    assert file.read_bytes() == b"a picture" and "whole" in succeed(data, "verify")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return Original(tmp_path_factory.mktemp("original"), 900)


def test_a_sample_of_the_campaign(original, tmp_path):
    """`dev.py damage` has all of it. These pages are those that the most hangs on."""
    chance, every = Random(0), harms(original, 50)
    first = {table: page for page, table in sorted(original.tables.items(), reverse=True)}
    vital = ("sqlite_schema", "segments", "audit", "shapes", "stamps", "boots", "devices", "grains")
    sample = [Harm(KINDS[0], (first[table] - 1) * PAGE) for table in vital]
    for kind in KINDS[1:]:
        sample += chance.sample([harm for harm in every if harm.kind == kind], 2)
    for number, harm in enumerate(sample):
        assert Trial(original, harm, tmp_path / str(number)).play().violations == []


def flipped(value, bit):
    if isinstance(value, int):
        return value ^ 1 << bit % 31
    (bits,) = struct.unpack("Q", struct.pack("d", value))
    return struct.unpack("d", struct.pack("Q", bits ^ 1 << bit))[0]


@pytest.mark.parametrize("values", [(21.3, 21.9, 20.4), (0.0003, 4e9, -7), (0, 1, 0)])
@pytest.mark.parametrize(("table", "lowest_bit"), [("summaries", 3), ("rollups", 0)])
def test_a_checksum_sees_small_changes_beside_large_numbers(tmp_path, values, table, lowest_bit):
    with DataFolder(tmp_path) as folder:
        Plot(folder, "vane").record("wind", each(MINUTE, values), "direction", "°", seal=True)
    if table == "rollups":
        succeed(tmp_path, "prune", "--before", "2026-11-01")
    with DataFolder(tmp_path) as folder:
        database = folder.database
        names = [name for _, name, *_ in database.all(f"PRAGMA table_info({table})")]
        (row,) = database.all(f"SELECT * FROM {table}")
        numbers = {n: v for n, v in zip(names, row, strict=True) if v and type(v) in (int, float)}
        assert {"count", "maximum", "total", "checksum"} <= numbers.keys()
        with database.transaction():
            for name, value in numbers.items():
                for bit in range(lowest_bit if isinstance(value, float) else 0, 52):
                    database.run(f"UPDATE {table} SET {name} = ?", (flipped(value, bit),))
                    assert list(record_faults(folder)) == [f"1 rows of {table} are damaged"]
                database.run(f"UPDATE {table} SET {name} = ?", (value,))
            assert not list(record_faults(folder))
