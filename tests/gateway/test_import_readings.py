"""Exported readings return to segments, and stay the grains that they were."""

import json
import sqlite3
from contextlib import closing

import pytest

from grainwire import Store, decode, encode
from grainwire.exchange import importing, streams
from grainwire.exchange.records import Blob
from grainwire.store.filter import Filter
from grainwire.store.sqlite.folder import DataFolder
from support import reference
from support.commands import attempt, succeed
from support.desk import COUNTER, OFFSET, Desk
from support.memories import fact
from support.season import MARCH, MINUTE, Plot, each, stats


@pytest.fixture
def home(tmp_path):
    """Two boots, three kinds of sensor, and tags of the board's and of the gateway's."""
    with DataFolder(tmp_path / "home") as folder:
        plot = Plot(folder, "house", place="hall", tags=("north",))
        plot.record("air", each(MINUTE, [20.5, 21, 19.25] * 4), seal=True)
        plot.restart()
        plot.record("door", each(MINUTE, ["open", "zu", "geöffnet"]), "door", None, ("wood",))
        plot.record("imu", each(MINUTE, [{"x": 1, "y": 2}] * 3), "imu", importance=0.3)
    return folder.path


def exported(data, name, *options):
    succeed(data, "export", path := data.with_name(name), *options)
    return path


def pairs(data):
    """Of the readings in segments."""
    with DataFolder(data) as folder:
        return sorted(folder.readings.pairs(Filter()))


def found(data, **filters):
    with Store(data) as store:
        return sorted(store.blobs(**filters))


def whole_rows(data):
    with DataFolder(data) as folder:
        return folder.grains.count()


def undo(data, file):
    listed = json.loads(succeed(data, "undo", "--json"))
    return succeed(data, "undo", next(one["id"] for one in listed if one["subject"] == file.name))


def stream(path, grains):
    with path.open("wb") as file:
        streams.write_stream(file, map(Blob, grains))
    return path


def changed(upgraded, **context):
    fields = decode(upgraded)
    more = {f"gw:{name}": text for name, text in context.items()}
    return encode(fields | {"context": fields["context"] | more})


@pytest.mark.parametrize("ending", ["mg", "mgs", "mgb", "jsonl"])
def test_readings_return_to_segments_and_can_be_taken_back(home, tmp_path, ending):
    file, away = exported(home, f"all.{ending}"), tmp_path / "away"
    count = 18 if ending == "jsonl" else 36
    assert f"imported {count} grains; 0 were" in succeed(away, "import", file)
    assert pairs(away) == pairs(home) and whole_rows(away) == 0
    assert stats(away, "--every", "5m") == stats(home, "--every", "5m") != []
    for asked in ({"place": "hall"}, {"tags": ["wood"]}, {"device": "house"}):
        assert found(away, **asked) == found(home, **asked) != []
    for data in (away, home):
        assert f"imported 0 grains; {count} were" in succeed(data, "import", file)
    assert "imported" not in succeed(home, "device", "list")
    succeed(away, "repair")
    assert pairs(away) == pairs(home) and "18 readings checked" in succeed(away, "verify")
    undo(away, file)
    assert pairs(away) == [] and "house" not in succeed(away, "device", "list")
    assert "0 readings checked" in succeed(away, "verify")


def test_overlapping_imports_are_kept_and_undone_apart(home, tmp_path):
    away, middle = tmp_path / "away", "2026-03-27T00:05Z"
    late, everything = exported(home, "late.mg", "--since", middle), exported(home, "all.mg")
    succeed(away, "import", late)
    before = pairs(away)
    assert "imported 22 grains; 14 were" in succeed(away, "import", everything)
    (device,) = json.loads(succeed(away, "status", "--json"))["devices"]
    assert [device[name] for name in ("stored", "removed", "lost")] == [18, 0, 0]
    assert "lost" not in succeed(away, "repair") and pairs(away) == pairs(home)
    undo(away, everything)
    assert pairs(away) == before and "whole" in succeed(away, "verify")


def test_a_store_that_has_them_as_whole_rows_takes_none_again(home, tmp_path):
    lines, both = exported(home, "all.jsonl"), exported(home, "all.mg")
    with DataFolder(away := tmp_path / "away") as folder, lines.open("rb") as file:
        importing.Importer(folder, lambda _count: None, print).run(file)
    assert "imported 0 grains" in succeed(away, "import", lines)
    assert "imported 18 grains" in succeed(away, "import", both)  # the board's own
    assert "imported 0 grains" in succeed(away, "import", both)
    assert pairs(away) == [] and found(away) == found(home)


def test_a_file_leaves_an_enrolled_devices_boots_and_followers_alone(desk, tmp_path):
    twin = Desk(tmp_path / "twin")  # the same device, boot and numbers, at another gateway
    twin.send(0, [(COUNTER, n, [100 + n]) for n in range(9)])
    twin.folder.close()
    desk.count(0, 3)
    boots, feed = list(desk.folder.boots.all()), desk.folder.feed()
    succeed(desk.folder.path, "import", file := exported(tmp_path / "twin", "twin.mg"))
    assert list(desk.folder.boots.all())[:1] == boots and feed.poll() == []
    desk.count(3, 5)
    assert desk.last_ack() == (False, 5) and len(feed.poll()) == 2
    with Store(desk.folder.path) as store:
        store.supersede(own := store.query(object="1")["results"][0]["content_address"], fact())
        undo(desk.folder.path, file)
        assert store.exists(own)
    assert desk.values() == [0, 2, 3, 4] and "whole" in succeed(desk.folder.path, "verify")


def test_a_corrected_time_returns_with_the_boards_grain_and_stays_whole_without(desk, tmp_path):
    desk.uptime = 10_000
    desk.count(0, 4, own_sync=reference.NO_SYNC, latest=reference.sync(9_000, OFFSET))
    for ending, rows in (("mg", 0), ("jsonl", 4)):
        succeed(away := tmp_path / ending, "import", exported(desk.folder.path, f"a.{ending}"))
        assert whole_rows(away) == rows
        assert succeed(away, "query") == succeed(desk.folder.path, "query") != ""


def test_what_is_no_sound_reading_of_its_boot_stays_whole(home, tmp_path):
    first, second, *_ = found(home, observer_id="air")
    odd = [
        changed(second, seq=decode(first)["context"]["gw:seq"]),
        changed(first, seq="007"),
        changed(first, seq=str(2**62)),
        changed(first, boot="B00T"),
        changed(first, device="a/b"),
        changed(first, clock="\0"),
        changed(first, more="x"),
        encode(decode(first) | {"object": "99"}),
    ]
    file = stream(tmp_path / "odd.mgs", [first, first, *odd])
    assert "imported 9 grains; 1 were" in succeed(away := tmp_path / "away", "import", file)
    assert found(away) == sorted([first, *odd])
    assert whole_rows(away) == len(odd) and "whole" in succeed(away, "verify")


def test_a_state_follows_its_reading_in_and_out(home, tmp_path):
    with Store(home) as store:
        old = store.query(object="21")["results"][0]["content_address"]
        new = store.supersede(old, fact())
    succeed(away := tmp_path / "away", "import", file := exported(home, "all.mg"))
    with Store(away) as store:
        assert store.history(old) == [old, new] and pairs(away) == pairs(home)
    undo(away, file)
    assert whole_rows(away) == 0 and "whole" in succeed(away, "verify")


def test_a_preset_refuses_readings_as_it_does_whole_grains(tmp_path):
    with DataFolder(home := tmp_path / "home") as folder:
        Plot(folder, "bed", tags=("phi:pulse",)).record("pulse", [(MARCH, 60)])
    with DataFolder(away := tmp_path / "away") as folder:
        folder.settings.set("preset", "gdpr")
    said = attempt(away, "import", exported(home, "all.jsonl"))
    assert said.code == 1 and "needs a user_id" in said.error and pairs(away) == []


def test_a_renamed_device_takes_back_its_pruned_readings(home):
    file, before = exported(home, "all.mg"), pairs(home)
    succeed(home, "device", "rename", "house", "barn")
    assert "imported 0 grains" in succeed(home, "import", file)
    succeed(home, "prune", "--before", "2026-04-01")
    succeed(home, "import", file)
    assert pairs(home) == before
    assert len(succeed(home, "query", "--device", "barn", "--format", "jsonl").splitlines()) == 18


def test_a_repair_finds_the_copies_again_and_takes_no_importers_store_for_its_own(home, tmp_path):
    succeed(away := tmp_path / "away", "import", exported(home, "all.mg"))
    assert "no backup" in attempt(home, "repair", "--from", away / "grainwire.db").error
    with closing(sqlite3.connect(away / "grainwire.db")) as database, database:
        database.execute("DELETE FROM boots")
    succeed(away, "repair")
    assert pairs(away) == pairs(home) and "whole" in succeed(away, "verify")
