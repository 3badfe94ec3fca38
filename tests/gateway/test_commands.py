import csv
import io
import json
import stat
import subprocess
import time

import pytest

from grainwire import address, decode
from grainwire.oms.errors import GrainwireError
from grainwire.times import parse_time
from support import reference
from support.desk import COUNTER, OFFSET

TEXT = reference.definition("door", "contact", subject="=1+1")


def test_query_get_status_and_verify(site, desk):
    desk.count(0, 60)
    desk.send(60, [(None, 60, [b"bad"]), (TEXT, 61, ["open"])])
    lines = [json.loads(line) for line in site.cli("query", "--format", "jsonl").splitlines()]
    assert len(lines) == 61 and set(lines[0]) == {"content_address", "grain"}
    upgraded = site.cli("get", lines[3]["content_address"], "--raw", text=False)
    assert (address(upgraded), decode(upgraded)) == (lines[3]["content_address"], lines[3]["grain"])
    assert json.loads(site.cli("get", lines[3]["grain"]["derived_from"][0]))["object"] == "3"
    assert len(site.cli("query").splitlines()) == 51
    assert site.values("--since", OFFSET + 5, "--until", OFFSET + 8, "--type", "observation") == [
        5,
        6,
        7,
    ]
    assert site.values("--type", "counter", "--limit", 2, "--device", "boiler") == [0, 1]
    assert site.grains("--type", "goal") == site.grains("--limit", 0) == []
    status = site.status()
    assert (status["stored"], status["quarantined"], status["gateway"]["running"]) == (61, 1, False)
    assert "61 stored, 1 quarantined" in site.cli("status")
    assert "ERR_TOO_SHORT" in site.cli("quarantine", "list")
    assert json.loads(site.cli("quarantine", "list", "--json"))["bytes"] == b"bad".hex()
    assert "1 are still invalid" in site.cli("quarantine", "replay", "--device", "boiler")
    assert "61 readings" in site.cli("verify")
    assert "removed 60" in site.cli("prune", "--before", OFFSET + 60)
    desk.folder.database.run("DELETE FROM segments")
    assert "damaged" in site.refusal("verify")


def test_a_boards_text_stays_text(site, desk):
    desk.send(0, [(TEXT, 1, ['=cmd()\n"x"\x1b[2J']), (COUNTER, 2, [-5])])
    first, second = csv.DictReader(io.StringIO(site.cli("query", "--format", "csv")))
    assert (first["value"], first["subject"], second["value"]) == (
        '\'=cmd()\n"x"\x1b[2J',
        "'=1+1",
        "-5",
    )
    assert "\x1b" not in site.cli("query") and len(site.cli("query").splitlines()) == 3


def test_a_closed_pipe_is_no_error(site, desk):
    for first in range(0, 2000, 500):
        desk.count(first, first + 500)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(site.command("query", "--format", "jsonl"), **pipes) as query:
        query.stdout.readline()
        query.stdout.close()
        assert (query.stderr.read(), query.wait()) == (b"", 0)


def test_enrolling_rotating_and_revoking(site, monkeypatch):
    monkeypatch.setenv("GRAINWIRE_WIFI_PASSWORD", "hunter2")
    path = site.enrol("boiler", "mqtt://192.0.2.1", "--wifi", "shed", "--place", "cellar")
    first = json.loads(path.read_text())
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert (first["link"], first["wifi_password"]) == ("mqtt://192.0.2.1:1883", "hunter2")
    assert "already enrolled" in site.refusal(
        "device", "add", "boiler", "--link", "usb", "--config", path
    )
    assert "holds the key of boiler" in site.refusal(
        "device", "add", "b", "--link", "usb", "--config", path
    )
    assert json.loads(path.read_text()) == first
    site.cli("device", "rotate", "boiler", "--config", path)
    second = json.loads(path.read_text())
    assert {name for name in first if first[name] != second[name]} == {
        "key",
        "key_number",
        "password",
    }
    site.cli("device", "revoke", "boiler")
    assert list((site.data / "keys").glob("device-*")) == []
    site.enrol("boiler", "usb")
    states = [device["state"] for device in json.loads(site.cli("device", "list", "--json"))]
    assert states == ["revoked", "active"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("device add a/# --link usb", "cannot name a device"),
        ("device add a --link pigeon", "is not a link"),
        ("device add a --link mqtt://host:99999", "port"),
        ("device add a", "--link"),
        ("device add a --link usb --pose 1,nan", "a pose is"),
        ("device add a --link usb --config /dev/null/x", "cannot write"),
        ("device add a --link mqtt://me@host", "GRAINWIRE_BROKER_PASSWORD"),
        ("device revoke nobody", "no enrolled device"),
        ("run --broker mqtt://me:secret@host", "other users can read"),
        ("run --listen nowhere", "HOST:PORT"),
        ("query --since soon", "is not a time"),
        ("query --limit -1", "whole number"),
        ("get ABC", "ERR_HASH_FORMAT"),
        ("get abc", "ERR_HASH_LENGTH"),
        ("get " + "0" * 64, "no grain has"),
    ],
)
def test_a_mistake_gets_one_clear_line_and_changes_nothing(site, desk, arguments, words):
    message = site.refusal(*arguments.split())
    assert words in message and "secret" not in message
    assert [device.name for device in desk.folder.devices.all()] == ["boiler"]
    assert len(list((site.data / "keys").glob("device-*"))) == 1


def test_a_missing_or_broken_store_is_named(site):
    assert "no store" in site.refusal("verify")
    assert "no store" in site.run("query").stderr and site.status()["stored"] == 0
    site.data.mkdir()
    (site.data / "grainwire.db").write_bytes(b"not a database" * 100)
    assert "grainwire.db" in site.refusal("status")


@pytest.mark.parametrize(
    "text",
    [
        *("2026-01-15T10:00:00Z", "2026-01-15 10:00", "2026-01-15T11:00:00.0+01:00"),
        *("2026-01-15 10:00:00 UTC", "1768471200", "1768471200.0", "1768471200000"),
    ],
)
def test_spellings_of_a_time(text):
    assert parse_time(text) == 1768471200000


def test_ages_and_ambiguous_times():
    for text in ("10m", "-10m", "10 minutes ago", "600s", "10 min"):
        assert abs(parse_time(text) - (time.time() - 600) * 1000) < 60_000
    for text in ("01/02/2024", "10ms", "2026"):
        with pytest.raises(GrainwireError):
            parse_time(text)
