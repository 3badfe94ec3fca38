"""The commands, as an operator types them."""

import contextlib
import json
import os
import re

import pytest

from grainwire.cli import main
from support.memories import addresses, fact
from support.site import Site, counting, wait_for
from support.wire import Wire


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def command(*arguments, fails=False):
        code = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert bool(code) == fails, out + err
        assert not fails or len(err.splitlines()) == 1
        return out + err if fails or arguments[0] == "sync" else out

    return command


def test_the_reading_commands_give_the_same_on_the_hub(fleet, north, run, tmp_path):
    north.count(0, 30)
    north.seal()
    north.count(30, 40)
    old = north.store.put(fact())
    north.store.supersede(old, fact(derived_from=[old]))
    assert "north sent 40 readings, 2 other grains" in run("sync", north.url, "--data", north.data)
    reading = addresses(north.store.query(observer_id="n"))[0]
    for command in (
        ("query",),
        ("query", "--format", "jsonl", "--device", "north-board", "--limit", "35"),
        ("query", "--format", "csv", "--observer", "n", "--since", "2026-01-15T09:59:59.010Z"),
        ("get", reading),
        ("device", "list", "--json"),
    ):
        assert run(*command, "--data", fleet.url) == run(*command, "--data", north.data)
    assert json.loads(run("status", "--json", "--data", fleet.url))["stored"] == 40
    assert "40 readings checked" in run("verify", "--data", north.url)
    assert "north" in run("hub", "status", "--data", fleet.url)
    run("export", "all.mg", "--data", fleet.url)
    run("import", "all.mg", "--data", tmp_path / "empty")
    assert run("query", "--data", tmp_path / "empty") == run("query", "--data", north.data)
    fleet.sql("UPDATE grainwire.audit SET time_ms = 0 WHERE seq = 2")
    assert "north: audit entry 2" in run("verify", "--data", fleet.url, fails=True)
    for command in (("run",), ("prune", "--before", "1d"), ("device", "revoke", "boiler")):
        assert "not on a hub" in run(*command, "--data", fleet.url, fails=True)


def test_an_owner_sets_up_a_gateway_and_shuts_it_out(fleet, run, tmp_path):
    assert "holds no hub yet" in run("query", "--data", fleet.url, fails=True)
    assert "safer login" in run("sync", fleet.url, "--name", "north", "--data", "north")
    told = run("hub", "add", "north", "--data", fleet.url)
    url, secret = (
        re.search("'(.*)'", told)[1],
        (tmp_path / "north.pgpass").read_text().split(":")[4],
    )
    assert secret.strip() not in told + fleet.postgres.log.read_text()
    assert "safer login" not in run("sync", url, "--data", "north")
    assert "a role of its own" in run("sync", url, "--data", "south", fails=True)
    assert "only the hub's owner" in run("hub", "add", "south", "--data", url, fails=True)
    assert "name a new file" in run("hub", "add", "north", "--data", fleet.url, fails=True)
    assert "cannot name" in run("hub", "add", "a'; DROP", "--data", fleet.url, fails=True)
    run("hub", "revoke", "north", "--data", fleet.url)
    assert "cannot reach the hub" in run("sync", url, "--data", "north", fails=True)
    assert "yet to get 0" in run("hub", "status", "--data", "north")
    run("hub", "leave", "--data", "north")
    assert "has no hub" in run("hub", "status", "--data", "north")


def test_a_password_is_never_printed(fleet, run, tmp_path):
    place = fleet.url.partition("@")[2]
    for url in (
        f"postgresql://owner:hunter2@{place}",
        f"postgresql://owner@{place}?password=hunter2",
        f"postgresql://owner:pass@hunter2@{place}",
        f"postgresql://owner:hunter2/x@{place}",
        f"postgresql://owner:hunter2%zz@{place}",
        f"postgresql://owner:hunter2 x@{place}?nonsense=1",
        f"postgresql:/owner:hunter2@{place}",
    ):
        assert "hunter2" not in run("sync", url, fails=True) + run(
            "query", "--data", url, fails=True
        )
    assert "hunter2" not in run("sync", f"mysql://owner:hunter2@{place}", fails=True)
    assert "does not exist" in run("sync", fleet.url + "_absent", fails=True)
    assert not list(tmp_path.glob("postgres*"))


def test_a_newer_hub_and_another_programs_schema_are_left_alone(fleet, north, run):
    fleet.sql("UPDATE grainwire.settings SET value = '99' WHERE name = 'version'")
    assert "from a newer grainwire" in run("sync", north.url, "--data", north.data, fails=True)
    assert fleet.sql("SELECT count(*) FROM grainwire.audit") == [(0,)]
    fleet.sql("DROP SCHEMA grainwire CASCADE; CREATE SCHEMA grainwire")
    assert "another program's" in run("sync", fleet.url, "--data", north.data, fails=True)


def test_running_gateways_keep_at_it_through_an_outage_and_a_move(fleet, tmp_path):
    with contextlib.ExitStack() as stack:
        wire = stack.enter_context(contextlib.closing(Wire(fleet.postgres.port)))
        old, new = (stack.enter_context(contextlib.closing(Site(tmp_path / n))) for n in "ab")
        environment = os.environ | {"GRAINWIRE_HUB": wire.url(fleet.url)}
        options = ("--http", "off", "--hub-interval", "0.1", "--listen", f"127.0.0.1:{old.port}")
        for site in (old, new):
            site.path.mkdir()
        new.cli("sync", fleet.url, "--name", "new")
        config = old.enrol("boiler")
        wire.on_send = lambda _data: "cut"
        gateway = old.gateway(*options, env=environment)
        old.board(config, counting(200)).finish()
        wait_for(lambda: "will try again" in gateway.output)
        wire.on_send = lambda _data: None
        wait_for(lambda: fleet.store.query(limit=0)["total"] == 200, 60)
        assert "takes it" in old.cli("device", "move", "boiler", "--to", "new", "--hub", fleet.url)
        assert fleet.postgres.password not in gateway.stop()
        gateway = new.gateway(*options, "--hub", fleet.url)  # at the same address, so no new file
        wait_for(lambda: "boiler has moved here" in gateway.output)
        new.board(config, counting(100, 200)).finish()
        gateway.stop()
        assert fleet.values() == list(range(300)) and not fleet.faults()
        link = ("--link", old.url, "--config", config, "--hub", fleet.url)
        assert "with a new key" in old.cli("device", "move", "boiler", *link)
        assert json.loads(config.read_text())["key_number"] == 1
