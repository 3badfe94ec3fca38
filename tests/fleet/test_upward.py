"""What a gateway holds reaches the hub once, whatever became of it meanwhile."""

import hashlib
import shutil

import pytest

from grainwire import Store, decode
from grainwire.fleet.passes import Replication
from grainwire.store import retention
from grainwire.store.filter import Filter
from grainwire.store.jumps import Jumps
from grainwire.store.opening import open_hub
from grainwire.store.postgres import addresses as index
from grainwire.store.sqlite import replica as replica_outbox
from grainwire.store.sqlite.folder import DataFolder
from support import reference
from support.commands import succeed
from support.desk import OFFSET
from support.disks import pages_of, zero
from support.memories import addresses, fact

LATER = OFFSET + 10**9


def test_readings_travel_from_the_journal_and_are_not_doubled_by_their_seal(fleet, north):
    north.count(0, 30)
    assert north.sync().readings == 30
    north.count(30, 50)
    assert north.sync().readings == 20
    assert fleet.values() == list(range(50)) and not fleet.faults()
    north.count(50, 1500)
    north.seal()
    north.count(1500, 1510)
    assert north.sync().readings == 1460
    assert north.sync().readings == 0
    assert fleet.values() == list(range(1510)) and not fleet.faults()
    assert fleet.sql("SELECT count(*), count(seal) FROM grainwire.segments") == [(3, 2)]


def test_both_grains_of_a_reading_keep_their_bytes(fleet, north):
    north.count(0, 20)
    north.seal()
    north.count(20, 25)
    north.sync()
    pairs = list(north.folder.readings.pairs(Filter()))
    assert list(fleet.hub.readings.pairs(Filter())) == pairs
    for blob in (blob for pair in pairs for blob in pair):
        assert fleet.store.get_blob(north.store.put(blob)) == blob
    assert fleet.store.get("0" * 64) is None


def test_boots_that_share_a_segment_travel_once_and_refill_their_gateway(fleet, north):
    north.desk.restart_for_each(0, 5)
    north.sync()
    north.desk.restart_for_each(5, 12)
    north.seal()
    assert north.sync().readings == 7
    pairs = sorted(north.folder.readings.pairs(Filter()))
    assert sorted(fleet.hub.readings.pairs(Filter())) == pairs and not fleet.faults()
    north.folder.close()
    zero(north.data, pages_of(north.data, "segments")[0])
    succeed(north.data, "repair", "--hub", north.url)
    north.reopen()
    north.sync()
    assert north.desk.values() == fleet.values() == list(range(12))
    north.store.delete(hashlib.sha256(pairs[3][1]).hexdigest())
    north.sync()
    assert len(fleet.values()) == 11
    assert "whole" in succeed(north.data, "verify") and not fleet.faults()


def refill(station):
    station.folder.close()
    zero(station.data, pages_of(station.data, "segments")[0])
    succeed(station.data, "repair", "--hub", station.url)
    station.reopen()
    station.sync()


@pytest.mark.parametrize("change", ["delete", "supersede"])
def test_a_segment_that_was_sealed_again_refills_its_gateway(fleet, north, change):
    for first in (0, 100):
        north.count(first, first + 100)
        north.seal()
    north.sync()
    feed, held = fleet.hub.feed(), addresses(north.store.query(limit=200))
    for address in (held[7], held[150], held[8]):
        if change == "delete":
            north.store.delete(address)
        else:
            north.store.supersede(address, fact())
        north.sync()
    left = [n for n in range(200) if n not in (7, 8, 150)]
    for _ in range(2):
        refill(north)
        assert north.desk.values(observer_id="n") == fleet.values() == left
        assert "whole" in succeed(north.data, "verify") and not fleet.faults()
    assert feed.poll() == [] and fleet.hub.seal_of(held[9]).intact


def test_boots_that_share_a_segment_refill_their_gateway_after_a_delete(fleet, north):
    north.count(0, 5, shared=True)
    north.desk.restart_for_each(100, 103)
    north.seal()
    north.count(5, 50, shared=True)
    north.seal()
    north.sync()
    north.store.delete(addresses(north.store.query(observer_id="n", object="2"))[0])
    north.sync()
    left = north.desk.values()
    refill(north)
    assert north.desk.values() == fleet.values() == left and len(left) == 52
    assert "whole" in succeed(north.data, "verify") and not fleet.faults()


def test_the_address_index_hands_its_entries_down(fleet, north, monkeypatch):
    monkeypatch.setattr(index, "_NODE_ENTRIES", 8)
    for first in range(0, 600, 100):
        north.count(first, first + 100)
        north.seal()
        north.sync()
    assert fleet.sql("SELECT max(node) > 255, sum(count) FROM grainwire.address_chunks") == [
        (True, 1200)
    ]
    assert all(map(fleet.store.exists, addresses(north.store.query(limit=600))[::17]))
    assert not fleet.faults()


def test_the_view_has_a_row_for_each_channel(fleet, north):
    imu = reference.definition("imu-1", "imu", channels=("ax", "ay"), decimals=2)
    north.desk.send(0, [(imu, 5, [15, -981]), (imu, 6, [16, -980])])
    north.sync()
    columns = "gateway, device, sensor, channel, value, seq, clock, extract(epoch FROM time) * 1000"
    assert fleet.sql(f"SELECT {columns} FROM grainwire.readings ORDER BY time, channel")[:2] == [
        ("north", "boiler", "imu-1", "ax", 0.15, 0, "synced", OFFSET + 5),
        ("north", "boiler", "imu-1", "ay", -9.81, 0, "synced", OFFSET + 5),
    ]
    start = f"to_timestamp({OFFSET // 1000}) + interval '6 ms'"
    between = f"SELECT text FROM grainwire.readings_between({start}, now() + interval '9 years')"
    assert sorted(fleet.sql(between)) == [("-9.80",), ("0.16",)]


def test_states_and_deletions_follow(fleet, north):
    old, doomed = north.store.put(fact()), north.store.put(fact(object="secret"))
    north.sync()
    new = north.store.supersede(old, fact(object="shut", derived_from=[old]), "it shut")
    north.store.delete(doomed)
    north.store.delete(north.store.put(fact(object="brief")))
    north.sync()
    assert fleet.store.state(old) == north.store.state(old)
    assert addresses(fleet.store.query()) == [new] and not fleet.store.exists(doomed)
    assert not fleet.faults()


def test_a_grain_put_again_after_its_deletion_is_wanted(fleet, north):
    address = north.store.put(blob := fact())
    for sync_between in (True, False):
        north.sync()
        north.store.delete(address)
        if sync_between:
            north.sync()
        north.store.put(blob)
        north.sync()
        assert north.store.exists(address) and addresses(fleet.store.query()) == [address]
    assert not fleet.faults()


def test_the_hub_verifies_after_every_batch(fleet, north, monkeypatch):
    monkeypatch.setattr(replica_outbox, "_ENTRIES_A_BATCH", 2)
    first, *others = north.store.put_batch([fact() for _ in range(9)])
    for status in ("verified", "contested", "retracted"):
        north.store.set_status(first, status)
        north.store.delete(others.pop())
    checked = []
    north.sync(on_sent=lambda _count: checked.append(fleet.faults()))
    assert len(checked) > 4 and not any(checked)
    assert fleet.store.query() == north.store.query()


@pytest.mark.parametrize("sealed", [False, True])
@pytest.mark.parametrize("sent_before", [False, True])
def test_one_reading_is_changed_or_deleted(fleet, north, sealed, sent_before):
    north.count(0, 10)
    if sealed:
        north.seal()
    if sent_before:
        north.sync()
    held = addresses(north.store.query())
    source = north.store.get(held[3])["derived_from"][0]
    north.store.delete(held[3])
    north.store.set_status(held[5], "verified")
    north.store.contradict(held[7])
    north.sync()
    assert fleet.values() == [0, 1, 2, 4, 5, 6, 8, 9] and not fleet.faults()
    assert not fleet.store.exists(held[3]) and not fleet.store.exists(source)
    assert fleet.store.state(held[7])["contradicted"]


def test_local_retention_waits_for_the_hub_and_takes_nothing_from_it(fleet, north):
    north.count(0, 10)
    north.seal()
    north.store.put(fact(derived_from=[addresses(north.store.query())[4]], created_at=2 * LATER))
    north.sync()
    north.count(10, 20)
    old = north.store.put(fact(created_at=OFFSET))
    retention.set_rule(north.folder, retention.RetentionRule(max_age_ms=1000))
    assert sum(retention.apply_rules(north.folder, Jumps(seen_ms=LATER))) == 9
    assert north.desk.values() == list(range(10, 20)) and north.store.exists(old)
    north.sync()
    assert sum(retention.apply_rules(north.folder, Jumps(seen_ms=LATER))) == 11
    north.sync()
    assert fleet.values() == list(range(20)) and fleet.store.exists(old) and not fleet.faults()
    north.store.delete(addresses(north.store.query(observer_id="n"))[0])  # the one that was cited
    north.sync()
    assert fleet.values() == [n for n in range(20) if n != 4] and not fleet.faults()


def test_the_disk_budget_outranks_the_wait(fleet, north, monkeypatch):
    north.sync()
    for first in (0, 100, 200):
        north.count(first, first + 100)
        north.seal()
    retention.set_rule(north.folder, retention.RetentionRule(max_age_ms=1000, max_bytes=7000))
    assert sum(retention.apply_rules(north.folder, Jumps(seen_ms=LATER))) == 100
    north.sync()
    assert fleet.values() == list(range(100, 300)) and not fleet.faults()
    north.count(300, 310)
    monkeypatch.setattr(retention, "_LOW_BYTES", 2**62)
    assert sum(retention.apply_rules(north.folder, Jumps(seen_ms=LATER))) == 210


def test_an_erasure_destroys_the_hubs_key_too(fleet, north, south):
    private = north.store.put(fact(user_id="ann", object="insulin"))
    derived = north.store.put(fact(derived_from=[private]))
    north.sync()
    assert addresses(fleet.store.search("insulin")) == [private]
    assert addresses(fleet.store.query(user_id="ann")) == [private]
    assert fleet.sql(
        "SELECT count(*) FROM grainwire.grains g WHERE g::text ~ 'insulin|696e73756c'"
    ) == [(0,)]
    with Store(south.url) as other:
        assert other.get(private) is None and other.query()["total"] == 0
    north.store.erase("ann")
    north.sync()
    assert fleet.store.get_batch([private, derived]) == [None, None] and not fleet.faults()
    assert fleet.sql("SELECT secret FROM grainwire_keys.subjects") == [(None,)]
    assert fleet.sql("SELECT count(address) FROM grainwire.absences") == [(0,)]


def test_a_restored_gateway_loses_and_revives_nothing(fleet, north):
    north.count(0, 10)
    kept, deleted = north.store.put_batch([fact(), fact(object="gone")])
    reading = addresses(north.store.query(observer_id="n"))[2]
    north.sync()
    backup = north.back_up()
    north.count(10, 20)
    north.store.delete(deleted)
    north.store.delete(reading)
    later, private = north.store.put_batch([fact(), fact(user_id="ann")])
    first = north.store.supersede(kept, fact(object="first"))
    north.count(20, 25)
    north.sync()
    north.store.erase("ann")
    north.restore(backup)
    north.desk.count(22, 30, device=north.device, oldest=22)
    second = north.store.supersede(kept, fact(object="second"))
    north.seal()
    assert "forked" in north.sync().warnings[0]
    assert fleet.values() == [n for n in range(30) if n != 2] and not fleet.faults()
    assert fleet.store.exists(later) and not fleet.store.exists(private)
    for store in (fleet.store, north.store):
        assert store.get_batch([deleted, reading]) == [None, None]
        (conflict,) = store.conflicts()
        assert {rival["address"] for rival in conflict["successors"]} == {first, second}


def test_a_copied_gateway_forks_once_and_both_copies_go_on(fleet, north, tmp_path):
    north.count(0, 5)
    north.sync()
    shutil.copytree(north.data, tmp_path / "copy")
    with DataFolder(tmp_path / "copy") as copy, open_hub(north.url) as hub:
        warnings = []
        for _ in range(3):
            north.store.put(fact())
            Store.over(copy).put(fact())
            warnings += north.sync().warnings + Replication(copy, hub).run().warnings
        copy.segments.compact()
        north.seal()
        north.sync()
        Replication(copy, hub).run()
    assert len(warnings) == 1 and fleet.store.query(type="fact")["total"] == 6
    assert fleet.values() == list(range(5)) and not fleet.faults()


def test_a_new_hub_gets_everything_again(fleet, north):
    north.count(0, 5)
    north.store.put(fact(user_id="ann"))
    north.sync()
    with open_hub(fleet.postgres.new_database()) as other:
        assert Replication(north.folder, other).run().readings == 5
        assert Store.over(other).query() == north.store.query()


@pytest.mark.parametrize("importer_first", [False, True])
def test_readings_that_another_gateway_imported_count_once(fleet, north, south, importer_first):
    north.count(0, 6)
    south.store.put_batch(blob for pair in north.folder.readings.pairs(Filter()) for blob in pair)
    for station in (south, north) if importer_first else (north, south):
        station.sync()
    north.seal()
    north.sync()
    assert fleet.values() == list(range(6)) and not fleet.faults()


def test_a_damaged_segment_holds_up_no_other(fleet, north):
    for first in (0, 10):
        north.count(first, first + 10)
        north.seal()
    north.folder.database.run("UPDATE segments SET data = x'01ff' WHERE id = 1")
    north.sync()
    assert fleet.values() == list(range(10, 20))
    assert not fleet.faults()  # the gateway has signed that it could not send it


def test_awkward_text_is_stored_and_found(fleet, north):
    texts = ["nul\0byte", "x" * 9000, 'it\'s \\ 100% {a,b} "q"\n\t', "日本語 café"]
    for text in texts:
        north.store.put(fact(subject=text, object=text, structural_tags=[text]))
    door = reference.definition("door", "contact", text=True)
    north.desk.send(
        0, [(door, n, [text]) for n, text in enumerate(["a\x1fb", "\0", "\\N", "", "1e999"])]
    )
    north.sync()
    for text in texts:
        (found,) = fleet.store.query(subject=text, tags=[text])["results"]
        assert decode(fleet.store.get_blob(found["content_address"]))["object"] == text
        assert fleet.store.search(text)["total"] == 1
    rows = fleet.sql("SELECT text, value FROM grainwire.readings ORDER BY seq")
    assert rows == [(text, None) for text in ("a\ufffdb", "\ufffd", "\\N", "", "1e999")]
    assert not fleet.faults()


def test_a_restore_with_old_keys_erases_nobody_on_the_hub(fleet, north):
    hers = north.store.put(fact(user_id="ann"))
    north.sync()
    backup = north.back_up()
    shutil.rmtree(north.data / "keys" / "subjects")
    north.restore(backup)
    north.sync()
    assert fleet.store.exists(hers) and not fleet.faults()


def test_a_wide_erasure_reaches_the_hubs_readings(fleet, north):
    north.count(0, 10)
    north.sync()
    assert north.store.erase("7", everywhere=True) == 1
    north.sync()
    assert fleet.values() == [n for n in range(10) if n != 7] and not fleet.faults()


@pytest.mark.parametrize("lost", ["segments", "journal", "grains", "audit", "everything"])
@pytest.mark.parametrize("with_hub", [True, False], ids=["refilled", "alone"])
def test_a_repaired_gateway_goes_on_syncing(fleet, north, lost, with_hub):
    north.count(0, 200)
    north.seal()
    north.count(200, 210)
    old = north.store.put(fact(user_id="ann"))
    new = north.store.supersede(old, fact())
    north.sync()
    north.folder.close()
    if lost == "everything":
        (north.data / "grainwire.db").write_bytes(b"")
    else:
        zero(north.data, pages_of(north.data, lost)[0])
    succeed(north.data, "repair", *(("--hub", north.url) if with_hub else ()))
    north.reopen()
    if with_hub or lost == "audit":
        assert north.desk.values() == list(range(210)) and north.store.history(old) == [old, new]
    later = north.store.put(fact())
    north.sync()
    assert "whole" in succeed(north.data, "verify") and not fleet.faults()
    assert fleet.values() == list(range(210)) and fleet.store.history(old) == [old, new]
    assert fleet.store.exists(later)


def test_a_pass_reads_only_the_boots_near_those_that_have_changed(fleet, north, monkeypatch):
    folder, read = north.folder, []
    with folder.database.transaction():
        boots = [folder.boots.begin(north.device, b"%8d" % n, 1) for n in range(1000)]
    in_rows = folder.boots.in_rows
    monkeypatch.setattr(folder.boots, "in_rows", lambda *page: read.append(page) or in_rows(*page))
    columns = "next_seq, lost, health"
    with open_hub(north.url) as hub:
        replication = Replication(folder, hub)

        def pages_read():
            read.clear()
            replication.run()
            there = fleet.sql(f"SELECT {columns} FROM grainwire.boots ORDER BY id")
            assert there == [(boot.next_seq, boot.lost, boot.health) for boot in boots]
            return [first for first, _ in read]

        assert pages_read() == [0, 256, 512, 768]
        assert pages_read() == []
        for until in (5, 9):
            folder.boots.add_gap(boots[300], until)
            folder.boots.save(boots[300])
            assert pages_read() == [256]
        boots[900].health = b"other"
        folder.boots.save(boots[900])
        assert pages_read() == [768]
    assert [gap.size for gap in fleet.hub.boots.gaps(north.device, 9)] == [4, 5]
