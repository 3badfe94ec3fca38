"""All that a release stored opens whole, and all that a program could call is still there."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import zstandard

from grainwire import Robot, SpatioTemporalMemory, Store, address
from grainwire.store.audit import AuditEntry, link_hash
from grainwire.store.readings.segment import Segment
from grainwire.store.sqlite import audit
from grainwire.store.sqlite.folder import DataFolder
from support.commands import succeed
from support.needs import program
from support.site import counting
from surface import surface

COUNTED = list(range(320))


def stored(place, /, **filters):
    with Store(place) as store:
        return [address(blob) for blob in store.blobs(superseded=True, **filters)]


def rows(site, sql):
    with closing(sqlite3.connect(site.data / "grainwire.db")) as connection:
        return connection.execute(sql).fetchall()


def assert_whole(place, frozen):
    known = frozen.known
    assert "the store is whole" in succeed(place, "verify")
    assert sorted(stored(place)) == sorted(frozen.stored)
    with Store(place) as store:
        assert store.history(known["superseded"]) == [known["superseded"], known["successor"]]
        assert store.get(known["private"])["object"] == "opened by bob"
        assert store.get(known["erased"]) is None
        assert store.state(known["contested"])["verification_status"] == "contested"
        assert store.query(device="shed")["results"][1]["grain"]["object"] == "4.75"
    # These filters are newer than the first release, whose rows had no columns for them.
    assert set(stored(place, session_id="night")) == {known["in a run"], known["private"]}
    assert stored(place, run_id="run-7") == [known["in a run"]]
    assert stored(place, place="cellar") == stored(place, device="boiler")
    assert known["contested"] in stored(place, place="cellar")
    with SpatioTemporalMemory(place) as memory:
        seen = memory.store.get_episode_observations(known["episode"])
        assert [one.text for one in seen] == ["a red cup on the table", "an oil spill by the dock"]


def test_nothing_that_was_released_has_gone(release):
    assert set((release / "surface.txt").read_text().splitlines()) - set(surface()) == set()


def test_the_store(frozen, site):
    assert rows(site, "SELECT sum(count) FROM journal") == [(21,)]
    assert_whole(site.data, frozen)
    assert succeed(site.data, "audit").splitlines() == frozen.audit
    assert "73050d" in succeed(site.data, "retention", "list")
    with SpatioTemporalMemory(site.data) as memory:
        assert "oil" in memory.store.semantic_search_by_vector([0, 1, 0], n_results=1)[0].text
    with Robot(site.data, "arm") as robot:
        assert robot.find(frozen.known["goal"]).state == "satisfied"
        assert robot.permits(force=50) and not robot.permits(force=51)
        assert robot.content.read(frozen.known["content"]) == b"a point cloud"


def test_the_backup(frozen, site):
    (site.data / "grainwire.db").unlink()
    subprocess.run(["rm", "-r", site.data / "content"], check=True)
    succeed(site.data, "restore", site.path / "backup.db")
    assert_whole(site.data, frozen)
    assert "13" in succeed(site.data, "content", "list")


def test_the_export(frozen, site):
    assert "is whole" in succeed(site.path / "new", "verify", site.path / "export.mg")
    succeed(site.path / "new", "import", site.path / "export.mg")
    assert sorted(stored(site.path / "new")) == sorted(frozen.stored)


def test_the_hub(frozen, site, postgres):
    url, psql = postgres.new_database(), Path(program("postgres")).with_name("psql")
    load = [psql, "-qv", "ON_ERROR_STOP=1", "-f", site.path / "hub.sql", url]
    subprocess.run(load, check=True, stdout=subprocess.DEVNULL)
    assert_whole(url, frozen)
    assert "sent 0 readings, 0 other grains" in succeed(site.data, "sync", url)


@pytest.mark.parametrize("firmware", ["released", "today's"])
@pytest.mark.parametrize("link", ["embedded", "serial"])
def test_the_board_with_its_spool_and_the_gateway_with_its_settings(frozen, site, firmware, link):
    config = site.path / "board/grainlet.json"
    view, options = site.link(link)
    config.write_text(json.dumps(json.loads(config.read_text()) | {"link": view}))
    site.gateway(*options, "--listen", f"127.0.0.1:{site.port}")
    paths = {"MICROPYPATH": f"{site.path / 'firmware'}:.frozen"} if firmware == "released" else {}
    site.board(config, counting(30, first=370), env=paths).finish()
    assert site.values("--observer", "n") == list(range(400))
    assert "the store is whole" in site.cli("verify")
    if firmware == "released":
        name = json.loads(config.read_text())["name"]
        for action, *words in (("call", "pump"), ("set", "interval_s=5"), ("update",)):
            said = site.refusal("device", action, name, *words)
            assert f"flash it once by cable, with `grainwire flash {name}`" in said


@pytest.mark.parametrize("link", ["embedded", "serial"])
def test_todays_firmware_with_the_released_gateway(frozen, older, site, link):
    config = site.path / "board/grainlet.json"
    view, options = site.link(link)
    config.write_text(json.dumps(json.loads(config.read_text()) | {"link": view}))
    gateway = site.gateway(*options, "--listen", f"127.0.0.1:{site.port}", env=older)
    declaring = """
        node.setting("interval_s", 60)
        node.command("pump")(print)
        node.log("a line that this gateway never fetches")"""
    site.board(config, declaring + counting(30, first=370)).finish()
    gateway.stop()
    assert site.values("--observer", "n") == list(range(400))


def test_a_segment_has_the_bytes_that_it_was_released_with(frozen, site):
    def body(data):
        return zstandard.decompress(data[1:]) if data[0] else data[1:]

    small = Segment([7, 8], [1000, 1100], [1005, 1105], [["21.53", "-0.05"]])
    golden = "0094" "920701" "92cd03e864" "920500" "92a532312e3533a52d302e3035"  # fmt: skip
    assert small.to_bytes().hex() == golden
    segments = rows(site, "SELECT data FROM segments")
    assert {data[0] for (data,) in segments} == {0, 1}
    for (data,) in segments:
        again = Segment.from_bytes(data, b"").to_bytes()
        assert (again[0], body(again)) == (data[0], body(data))


def test_the_audit_chain_has_the_bytes_that_it_was_released_with(frozen, site, monkeypatch):
    chain = rows(site, "SELECT * FROM audit ORDER BY seq")
    with DataFolder(site.data, file=":memory:") as empty:
        previous = b""
        for *fields, digest, signature in chain:
            entry = AuditEntry(*fields)
            assert link_hash(previous, entry) == digest
            monkeypatch.setattr(audit, "now_ms", lambda entry=entry: entry.time_ms)
            with empty.database.transaction():
                empty.audit.append(entry.kind, entry.subject, entry.detail)
            (again,) = empty.database.all("SELECT * FROM audit WHERE seq = ?", (entry.seq,))
            assert again[:6] == (*fields, digest) and signature in (None, again[6])
            previous = digest
    assert len(chain) > 20
