"""Backups that bring a site back, and a gateway that watches its own store."""

import json
import os
import signal
import sys

import httpx
import pytest

from grainwire import Store
from grainwire.store.sqlite.boards import Order
from support.commands import attempt, refuse, succeed
from support.desk import DEVICE, Desk
from support.disks import flip
from support.memories import fact
from support.served import serving
from support.site import counting, wait_for

SETTINGS = '[[rule]]\nsilent = "10m"\nwebhook = "http://127.0.0.1:1/secret-token"\n'
STUCK = """
import sys, time
from grainwire.cli import main
from grainwire.store.sqlite import enclosures
enclosures.pack = lambda *_: (print("midway", flush=True), time.sleep(60))
main(sys.argv[1:])
"""


def test_a_move_to_a_new_card_is_one_command_on_each_side(site, monkeypatch):
    config, gateway, file = site.enrol("boiler"), site.gateway(), site.path / "site.db"
    site.board(config, counting(3)).finish()
    with Store(site.data) as store:
        hers = store.put(fact(user_id="ann"))
    (site.data / "grainwire.toml").write_text(SETTINGS)
    assert "GRAINWIRE_BACKUP_PASSPHRASE" in site.refusal("backup", file, "--with-keys")
    monkeypatch.setenv("GRAINWIRE_BACKUP_PASSPHRASE", "a long passphrase")
    site.cli("backup", file, "--with-keys")
    gateway.stop()
    secret = json.loads((site.data / "keys" / "gateway.json").read_text())["secret"]
    assert not any(word.encode() in file.read_bytes() for word in (secret, "secret-token"))

    site.data = site.path / "new card"
    site.enrol("tried-out")  # so it has an identity of its own
    did = succeed(site.data, "key", "did")
    wrong = os.environ | {"GRAINWIRE_BACKUP_PASSPHRASE": "another one"}
    assert "passphrase" in site.refusal("restore", file, "--overwrite", env=wrong)
    assert succeed(site.data, "key", "did") == did
    assert "keys.replaced-" in attempt(site.data, "restore", file, "--overwrite").error
    assert (site.data / "grainwire.toml").read_text() == SETTINGS
    site.gateway()
    site.board(config, counting(2, first=3)).finish()
    assert site.values("--device", "boiler") == list(range(5)) and site.cli("get", hers)
    assert "whole" in succeed(site.data, "verify")


def test_a_restore_keeps_newer_settings_and_forgets_old_orders(site, readings):
    (settings := site.data / "grainwire.toml").write_text(SETTINGS)
    with Desk(site.data, enrolled=True).folder as folder:
        folder.boards.add_order(Order("1", DEVICE, "settings", "set", {"interval": 5}, "call"))
    succeed(site.data, "backup", site.path / "b.db")
    settings.write_text("baud = 9600\n")
    assert "differs" in attempt(site.data, "restore", site.path / "b.db", "--overwrite").error
    assert settings.read_text() == "baud = 9600\n"
    assert settings.with_suffix(".toml.restored").read_text() == SETTINGS
    with Desk(site.data, enrolled=True).folder as folder:
        assert folder.boards.open_orders() == []


def test_scheduled_backups_rotate_until_the_gateway_finds_damage(site, readings):
    folder = site.path / "backups"
    schedule = ("--backup-dir", folder, "--backup-every", "1s", "--backup-keep", 2)
    gateway, url = serving(site, "--http", "127.0.0.1:0", *schedule)
    assert httpx.get(f"{url}/healthz", timeout=30).json() == {"status": "ok", "gateway": True}
    wait_for(lambda: list(folder.glob("*-000003-*")) and not list(folder.glob("*-000001-*")), 90)
    assert "last backup: " in succeed(site.data, "status")
    flip(site.data, "segments", "data", 1)
    gateway.expect("no backup was made")
    good = sorted(folder.glob("*.db"))
    gateway.stop()

    gateway, url = serving(site, "--http", "127.0.0.1:0", *schedule)
    gateway.expect("the store is damaged")
    health = httpx.get(f"{url}/healthz", timeout=30)
    assert health.status_code == 503 and "segments row 1" in health.json()["error"]
    wait_for(lambda: "The last backup failed" in succeed(site.data, "status"))
    advice = httpx.get(f"{url}/api/v1/status", timeout=30).json()["advice"]
    assert {"damage", "backup"} <= {one["topic"] for one in advice}
    assert httpx.get(f"{url}/api/v1/readings", timeout=30).json()["skipped"]
    assert "stop the gateway" in refuse(site.data, "repair")
    gateway.stop()
    assert sorted(folder.iterdir()) == good and len(good) == 2
    assert "0 kept, 100 refilled, 0 lost" in succeed(site.data, "repair")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_job_leaves_no_litter(site, readings, number):
    (folder := site.path / "backups").mkdir()
    job = site.start(sys.executable, "-c", STUCK, "backup", folder / "a.db", "--data", site.data)
    job.expect("midway")
    succeed(site.data, "backup", folder / "b.db")
    assert len(list(folder.iterdir())) == 2  # a job that runs keeps its own
    job.popen.send_signal(number)
    job.popen.wait()
    if number == signal.SIGKILL:
        succeed(site.data, "export", folder / "b.db.csv")
    assert {path.name[:4] for path in folder.iterdir()} == {"b.db"}
