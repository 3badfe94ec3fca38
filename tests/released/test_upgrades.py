"""From a release's store to today's: with a way back, through kills, and beside older programs."""

import hashlib
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

from grainwire import GrainwireError, Store, address
from grainwire.store.postgres import migrations as hub_migrations
from grainwire.store.sqlite import migrations
from support.commands import refuse, succeed
from support.disks import pages_of, zero
from support.fleet import postgres_server, run_sql
from support.memories import addresses, fact
from support.site import counting

# A step that is in a release never changes. A new step adds its line here.
HASHES = {
    "sqlite/v1_first.sql": "9ad03f13a3a2aab9",
    "sqlite/v2_filters.py": "e6870c01b10431d3",
    "sqlite/v3_boards.sql": "9a8948cf0b7d497f",
    "sqlite/v4_checksums.sql": "220517fd36b36cd6",
    "sqlite/v5_seasons.sql": "4991538ec0ef4cf5",
    "sqlite/v6_event_times.py": "f33b6d9c994f4a2d",
    "sqlite/v7_bundles.sql": "ec908fdd54a28ab7",
    "postgres/v1_first.sql": "3fd428835336f3fd",
    "postgres/v2_filters.sql": "f41d463a863e867d",
    "postgres/v3_corrections.sql": "1dd5a86d4a424714",
    "postgres/v4_vector_indexes.sql": "2563a1fb33037bb1",
}
DYING = """
import os, sys
from grainwire import Store
from grainwire.store.{0}.connection import {1} as Database
left = int(sys.argv[2])
def dying(run):
    def counted(self, *arguments):
        global left
        if (left := left - 1) < 0:
            os._exit(9)
        return run(self, *arguments)
    return counted
for name in ("run", "run_many", "copy_to"):
    if hasattr(Database, name):
        setattr(Database, name, dying(getattr(Database, name)))
Store(sys.argv[1]).close()
"""


def sql(file, statement):
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def version(site):
    return sql(site.data / "grainwire.db", "PRAGMA user_version")[0][0]


def stored(place):
    with Store(place) as store:
        return [address(blob) for blob in store.blobs(superseded=True)]


def test_no_step_has_changed():
    found = {
        f"{step.parent.parent.name}/{step.name}": hashlib.sha256(step.read_text().encode())
        for step in (*migrations.STEPS, *hub_migrations.STEPS)
    }
    assert {name: digest.hexdigest()[:16] for name, digest in found.items()} == HASHES


def test_an_upgraded_store_has_the_tables_of_a_new_one(frozen, site):
    def tables(data):
        Store(data).close()
        found = sql(data / "grainwire.db", "SELECT sql FROM sqlite_master WHERE sql NOT NULL")
        return sorted(re.sub(r"\s+", "", text) for (text,) in found)

    assert tables(site.data) == tables(site.path / "new")
    assert not list((site.path / "new").glob("*.bak"))


def test_the_copy_is_a_way_back_to_the_release(frozen, older, site):
    said = site.run("status").stderr
    (copy,) = site.data.glob("grainwire.db.v*.bak")
    assert str(copy) in said and copy.stat().st_mode & 0o077 == 0
    assert "from a newer grainwire" in site.refusal("status", env=older)
    site.cli("restore", copy, "--overwrite", env=older)
    assert "the store is whole: 323 readings" in site.cli("verify", env=older)


def test_with_no_room_for_the_copy_it_says_what_to_do(frozen, site, monkeypatch):
    before = version(site)
    monkeypatch.setenv("GRAINWIRE_UPGRADE_COPY", "/proc")  # which has no room at all
    assert "GRAINWIRE_UPGRADE_COPY" in refuse(site.data, "status") and version(site) == before
    shutil.copytree(site.data, other := site.path / "other")
    for data, place in ((site.data, str(site.path)), (other, "off")):
        monkeypatch.setenv("GRAINWIRE_UPGRADE_COPY", place)
        assert stored(data) == frozen.stored and not list(data.glob("*.bak"))
    assert len(list(site.path.glob("*.bak"))) == 1


def test_a_kill_before_any_statement_leaves_a_store_that_upgrades(frozen, site):
    code, kills = DYING.format("sqlite", "LocalDatabase"), 0
    while True:
        data = shutil.copytree(site.data, site.path / f"cut{kills}")
        killed = subprocess.run([sys.executable, "-c", code, data, str(kills)]).returncode
        assert stored(data) == frozen.stored and "whole" in succeed(data, "verify")
        assert [path.name for path in data.glob("grainwire.db.*")] == ["grainwire.db.v1.bak"]
        if not killed:
            break
        kills += 1
    assert kills > 15


def test_commands_that_start_together_upgrade_it_once(frozen, site):
    commands = [site.start(*site.command("verify")) for _ in range(5)]
    said = "".join(command.finish() for command in commands)
    assert (said.count("upgraded"), said.count("the store is whole")) == (1, 5)


def test_nothing_is_upgraded_under_an_older_gateway(frozen, older, site):
    before, gateway = version(site), site.gateway(env=older)
    assert "restart the gateway" in site.refusal("status") and version(site) == before
    gateway.stop()
    site.gateway()
    assert version(site) == len(migrations.STEPS) and stored(site.data) == frozen.stored


def test_nothing_is_written_or_acked_once_a_newer_release_has_upgraded_it(site, store):
    config, gateway = site.enrol("boiler"), site.gateway()
    sql(site.data / "grainwire.db", "PRAGMA user_version = 99")
    with pytest.raises(GrainwireError, match="a newer grainwire has upgraded"):
        store.put(fact())
    board = site.board(config, counting(3))
    gateway.expect("a newer grainwire has upgraded")
    sql(site.data / "grainwire.db", f"PRAGMA user_version = {len(migrations.STEPS)}")
    board.finish()
    assert site.values() == [0, 1, 2]


def test_a_hub_takes_its_data_server_along_and_older_gateways_go_on(frozen, older, site, postgres):
    def released(*words):
        command = [sys.executable, "-m", "grainwire", *map(str, words)]
        done = subprocess.run(command, env=older, cwd=site.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def schema(url):
        query = "SELECT max(value) FROM grainwire.settings WHERE name IN ('schema', 'version')"
        return int(run_sql(url, query)[0][0])

    hub, own = postgres.new_database(), ("--data", site.data)
    with postgres_server() as east:
        data_server = east.new_database()
        released("hub", "add-server", "east", data_server, "--data", hub)
        login = released("hub", "add", "north", "--data", hub).split("'")[1]
        released("sync", login, *own)
        as_gateway = login.replace("passfile=", f"passfile={site.path}/")
        assert "its owner upgrades it" in refuse(site.path / "new", "sync", as_gateway)

        east.kill()
        assert "its data server east" in refuse(hub, "hub", "status") and schema(hub) == 1
        east.start()
        code, kills = DYING.format("postgres", "HubDatabase"), 0
        while subprocess.run([sys.executable, "-c", code, hub, str(kills)]).returncode:
            assert schema(hub) <= schema(data_server)
            kills += 2
        assert kills > 8 and schema(hub) == schema(data_server) == len(hub_migrations.STEPS)

        (site.path / "late.grain").write_bytes(late := fact(object="late", run_id="run-7"))
        released("import", "late.grain", *own)
        assert "1 other grains" in released("sync", login, *own)
        assert "is whole" in released("verify", "--data", hub)
        with Store(site.data) as store:
            newest = store.put(fact(object="newest", run_id="run-7"))
        succeed(site.data, "sync", as_gateway)
        succeed(site.path / "south", "sync", hub, "--name", "south")
        with Store(hub) as fleet:
            found = fleet.query(run_id="run-7")
            assert set(addresses(found)) == {frozen.known["in a run"], address(late), newest}
            assert (found["total"], fleet.search("late", run_id="other")["total"]) == (3, 0)
        assert "the chains of north, south" in succeed(hub, "verify")


def test_a_hub_that_has_moved_on_refuses_the_next_write(postgres):
    with Store(url := postgres.new_database()) as hub:
        run_sql(url, "UPDATE grainwire.settings SET value = '99' WHERE name = 'schema'")
        hub.put(fact())  # steps that only add leave this release served
        with psycopg.connect(url) as upgrade:
            upgrade.execute("UPDATE grainwire.settings SET value = '99' WHERE name = 'version'")
        with pytest.raises(GrainwireError, match="from a newer grainwire: upgrade this one"):
            hub.put(fact(object="later"))
        assert hub.query()["total"] == 1


@pytest.mark.parametrize("table", ["sqlite_schema", "summaries"])
def test_a_store_too_damaged_to_upgrade_is_repaired(frozen, site, table):
    zero(site.data, pages_of(site.data, table)[1 if table == "sqlite_schema" else 0])
    assert "grainwire repair" in refuse(site.data, "status")
    assert succeed(site.data, "repair").count(" 0 lost") == 2
    assert stored(site.data) == frozen.stored and "whole" in succeed(site.data, "verify")


def test_repair_leaves_a_newer_store_alone(site):
    Store(site.data).close()
    sql(site.data / "grainwire.db", "PRAGMA user_version = 99")
    assert "newer" in refuse(site.data, "repair") and version(site) == 99
