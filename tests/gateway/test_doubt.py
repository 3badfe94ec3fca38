"""Nothing is destroyed on a doubt: of a key, of the clock, or of the database itself."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from grainwire import GrainwireError, Store
from grainwire.ingest.clock import Clock, Moment
from grainwire.links import host
from grainwire.store import retention
from grainwire.store.jumps import Jumps
from support import reference
from support.commands import attempt, refuse, succeed
from support.desk import COUNTER, OFFSET, Desk
from support.memories import addresses, fact

DAY = 86_400_000
YEAR = 365 * DAY


@pytest.fixture
def data(site, readings):
    return site.data


def stored(data):
    return json.loads(succeed(data, "status", "--json"))["stored"]


@pytest.mark.parametrize("earlier", [[], ["bo"]], ids=["no master key", "another's key"])
def test_a_restore_with_an_old_copy_of_the_keys_erases_nobody(data, tmp_path, earlier):
    with Store(data) as store:
        others = [store.put(fact(user_id=name)) for name in earlier]
        shutil.copytree(data / "keys", (card := tmp_path / "card") / "keys")
        hers = store.put(fact(user_id="ann"))
    succeed(data, "backup", tmp_path / "b.db")
    assert "1 personal grains cannot be read" in attempt(card, "restore", tmp_path / "b.db").error
    assert '"erase"' not in succeed(card, "audit") and "want of a key" in succeed(card, "status")
    assert "could not be looked at" in succeed(card, "erase", "cy")
    with Store(card) as store:
        found = store.query(type="fact")
        assert addresses(found) == others and "key is missing" in found["skipped"][0]
        if not earlier:
            with pytest.raises(GrainwireError, match=r"master\.json is missing"):
                store.put(fact(user_id="cy"))
    succeed(card, "repair", "--from", tmp_path / "b.db")
    shutil.copytree(data / "keys", card / "keys", dirs_exist_ok=True)
    with Store(card) as store:
        assert addresses(store.query(type="fact")) == [*others, hers]
    assert "whole" in succeed(card, "verify")


def test_an_old_copy_of_the_keys_does_not_undo_an_erasure(data, tmp_path):
    with Store(data) as store:
        hers = store.put(fact(user_id="ann"))
    shutil.copytree(data / "keys", tmp_path / "old")
    succeed(data, "backup", tmp_path / "b.db")
    succeed(data, "erase", "ann")
    shutil.copytree(tmp_path / "old", data / "keys", dirs_exist_ok=True)
    succeed(data, "restore", tmp_path / "b.db", "--overwrite")
    with Store(data) as store:
        assert not store.exists(hers) and not list((data / "keys" / "subjects").iterdir())


@pytest.mark.parametrize("state", ["is missing", "is not the key", "is damaged"])
def test_no_new_identity_is_made_without_a_word(data, tmp_path, state):
    key, did = data / "keys" / "gateway.json", succeed(data, "key", "did")
    good = key.read_bytes()
    key.unlink()
    if state != "is missing":
        key.write_text(json.dumps({"version": 1, "secret": "ab" * (32 if "not" in state else 9)}))
    for command in (("preset", "ccpa"), ("run", "--listen", "127.0.0.1:0"), ("repair",)):
        assert state in refuse(data, *command)
    assert attempt(data, "backup", tmp_path / "b.db").code == 1 and stored(data) == 100
    assert key.exists() == (state != "is missing")
    shutil.copytree(data, gone := tmp_path / "gone")
    key.write_bytes(good)
    assert "whole" in succeed(data, "verify") and succeed(data, "key", "did") == did
    assert "100 kept, 0 refilled, 0 lost" in succeed(gone, "repair", "--forget-keys")
    assert "whole" in succeed(gone, "verify") and succeed(gone, "key", "did") != did


@pytest.mark.parametrize("how", ["missing", "empty", "emptied"])
def test_a_database_that_is_gone_beside_its_keys_is_not_whole(data, tmp_path, how):
    succeed(data, "backup", tmp_path / "b.db")
    file = data / "grainwire.db"
    file.unlink()
    if how == "empty":
        file.touch()
    elif how == "emptied":
        Store(tmp_path / "new").close()
        shutil.copy(tmp_path / "new" / file.name, file)
    for command in (("verify",), ("backup", tmp_path / "later.db")):
        said = attempt(data, *command)
        assert said.code == 1 and how in said.out + said.error
    assert "0 kept, 100 refilled, 0 lost" in succeed(data, "repair")
    assert "whole: 100 readings" in succeed(data, "verify")


def test_a_store_that_is_one_file_begins_anew_when_it_is_deleted(tmp_path):
    for _ in range(2):
        with Store(tmp_path / "memory.db") as store:
            store.put(fact())
            assert store.query()["total"] == 1
        assert "whole" in succeed(tmp_path / "memory.db", "verify")
        (tmp_path / "memory.db").unlink()


@pytest.mark.parametrize("synchronised", [False, True])
@pytest.mark.parametrize("restarted", [False, True], ids=["one boot", "the host restarted"])
def test_a_jump_of_the_clock_makes_nothing_older(data, monkeypatch, synchronised, restarted):
    def look(wall_ms, uptime_ms):
        monkeypatch.setattr(host, "now", lambda: Moment(wall_ms, uptime_ms, synchronised))
        monkeypatch.setattr("time.time_ns", lambda: wall_ms * 10**6)

    with closing(sqlite3.connect(data / "grainwire.db")) as database:
        now = database.execute("SELECT max(time_ms) FROM audit").fetchone()[0]
    age = f"{(now - OFFSET) // DAY + 30}d"
    look(now, DAY)
    succeed(data, "retention", "set", "--max-age", age)
    if restarted:
        monkeypatch.setattr(host, "boot_id", lambda: b"new boot")
    look(now + 50 * YEAR, DAY + 1000)
    assert "jumped" in attempt(data, "retention", "apply").error
    assert "jumped" in attempt(data, "prune", "--before", age).error
    assert stored(data) == 100 and "jumped" in succeed(data, "status")
    shutil.copytree(data, believed := data.with_name("believed"))
    assert "removed 100" in succeed(believed, "retention", "apply", "--trust-clock")
    for days, left in ((29, 100), (int(age[:-1]) + 1, 0)):
        look(now + 50 * YEAR + days * DAY, (1 + days) * DAY + 1000)
        succeed(data, "retention", "apply")
        assert stored(data) == left


def test_a_night_switched_off_is_age_and_a_jump_that_is_taken_back_is_forgotten():
    evening = Jumps().after(b"one", OFFSET, DAY, sure=True)
    morning = evening.after(b"two", OFFSET + DAY // 2, 1000, sure=True)
    assert morning.earliest_now_ms(30 * DAY) == OFFSET + DAY // 2
    ahead = evening.after(b"one", OFFSET + YEAR, DAY, sure=False)
    assert ahead.earliest_now_ms(30 * DAY) == OFFSET
    assert ahead.after(b"one", OFFSET + 5, DAY + 5, sure=True).jumps == []


def test_the_doubt_outlives_a_restart_of_the_gateway():
    before = Jumps().after(b"one", OFFSET, DAY, sure=True)
    trusted = before.after(b"one", OFFSET + YEAR, DAY, sure=False).trusted_offset_ms(b"one")
    clock = Clock(Moment(OFFSET + YEAR, DAY, False), OFFSET, trusted)
    assert clock.doubt
    clock.observe(Moment(OFFSET + YEAR + DAY, 2 * DAY, False))
    assert not clock.sure
    clock.observe(Moment(OFFSET + DAY, 2 * DAY, False))
    assert clock.sure


def test_readings_with_an_unknown_clock_are_as_young_as_they_can_be(tmp_path):
    desk = Desk(tmp_path)
    desk.count(0, 5)
    desk.uptime += 40 * DAY
    run = reference.run(
        b"no clock", 0, [(COUNTER, n, [n]) for n in range(5)], reference.NO_SYNC, None
    )
    sync = reference.sync(desk.uptime, OFFSET + 40 * DAY)
    desk.receive(desk.frame(run, boot=b"next one", latest=sync))
    for _ in range(2):
        desk.committer.commit()
    assert [grain["context"]["gw:clock"] for grain in desk.stored()].count("unknown") == 5
    retention.set_rule(desk.folder, retention.RetentionRule(max_age_ms=30 * DAY))
    for days, removed in ((41, 5), (69, 0), (71, 5)):
        clock = Jumps(seen_ms=OFFSET + days * DAY)
        assert sum(retention.apply_rules(desk.folder, clock)) == removed
