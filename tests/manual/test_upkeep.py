"""The manual's pages on keeping a site: installing, backups, repair, upgrades, erasure and hubs."""

import logging
import re
import shutil
import subprocess

import pytest

from freeze import unpack_release
from grainwire import Store
from support import reference
from support.commands import succeed
from support.desk import Desk
from support.disks import flip
from support.fleet import run_sql
from support.needs import ROOT

HUB = "postgresql://owner@hub.example/fleet"
NORTH = "postgresql://grainwire_cbdbe652_1@hub.example/fleet"
RELEASE = ROOT / "tests/released/b333a39"
PROBE = reference.definition("probe", "temperature")


@pytest.fixture
def usb(site):
    (folder := site.path / "usb").mkdir()
    return folder


def record(site, first, end):
    """A segment of the boiler's temperatures."""
    desk = Desk(site.data, enrolled=first > 0)
    desk.send(first, [(PROBE, number, [60 + number % 5]) for number in range(first, end)])
    desk.folder.segments.compact()
    desk.folder.close()


def count(place, **filters):
    with Store(place) as store:
        return store.query(**filters)["total"]


def test_install(manual, site):
    page = manual("docs/how-to/install.md")
    page.swaps["$ grainwire install-service"] = f"$ grainwire install-service --root {site.path}"
    page.swaps["/etc/"] = f"{site.path}/etc/"
    page.follow()
    assert str(site.data) in (site.path / "etc/systemd/system/grainwire.service").read_text()


def test_back_up(manual, site, usb, monkeypatch):
    record(site, 0, 300)
    page = manual("docs/how-to/back-up.md")
    page.swaps["/mnt/usb"] = usb
    page.follow(until="--overwrite")
    record(site, 300, 400)
    page.follow(until="--with-keys")
    assert count(site.data) == 300

    monkeypatch.setenv("GRAINWIRE_BACKUP_PASSPHRASE", "a long passphrase")
    page.follow(until="restore /mnt/usb/site.db")
    shutil.rmtree(site.data)
    page.follow()
    record(site, 300, 400)  # the board's key has moved too
    assert count(site.data) == 400 and usb.name in (site.data / "grainwire.toml").read_text()


def test_repair(manual, site, usb):
    record(site, 0, 300)
    succeed(site.data, "backup", usb / "may.db")
    record(site, 300, 500)
    flip(site.data, "segments", "data", 1)
    page = manual("docs/how-to/repair.md")
    page.swaps["/mnt/usb"] = usb
    page.follow(until="prune")
    assert count(site.data) == 500
    page.follow()
    assert count(site.data) == 0


def test_upgrade(manual, site, postgres, monkeypatch):
    try:
        older = unpack_release(RELEASE.name, site.path / "older")
    except subprocess.CalledProcessError:
        pytest.skip(f"the commit {RELEASE.name} is not in this checkout's history")
    subprocess.run(["tar", "xf", RELEASE / "stored.tar.xz"], check=True)
    monkeypatch.setattr(logging.getLogger("grainwire"), "propagate", False)  # past pytest's capture
    page = manual("docs/how-to/upgrade.md")
    page.swaps[HUB] = hub = postgres.new_database()
    page.follow(until="restore")
    with monkeypatch.context() as gone_back:
        gone_back.setenv("PYTHONPATH", older["PYTHONPATH"])
        page.swaps["grainwire restore"] = "python -m grainwire restore"
        page.follow(until="hub status")
        site.cli("sync", hub, "--name", "north")
    page.follow()
    assert count(hub) > 0


def test_keep_and_erase(manual, site):
    record(site, 0, 300)
    page = manual("docs/how-to/keep-and-erase.md")
    page.follow(until="grainwire erase")
    assert count(site.data, user_id="alice") == 1
    page.follow()
    assert count(site.data, user_id="alice") == 0
    assert "removed 300" in succeed(site.data, "retention", "apply", "--trust-clock")


def test_join_gateways(manual, site, postgres, monkeypatch):
    record(site, 0, 300)
    hub, south = postgres.new_database(), site.path / "south"
    page = manual("docs/how-to/join-gateways.md")
    Store(hub).close()  # makes the schema, whose random id is in each role's name
    ((hub_id,),) = run_sql(hub, "SELECT value FROM grainwire.settings WHERE name = 'id'")
    north = f"postgresql://grainwire_{hub_id}_1@{hub.partition('@')[2]}"
    page.swaps |= {HUB: hub, NORTH: north, "south.local:1883": page.broker}
    page.follow(until="--to south")
    query = re.search(r"```sql\n(.*?)```", (ROOT / "docs/reference/hub.md").read_text(), re.S)[1]
    assert len(run_sql(hub, query)) == 300

    succeed(south, "sync", hub, "--name", "south")
    page.follow(until="--link")
    (south / "grainwire.toml").write_text(f'hub = "{hub}"')
    assert "south sent" in succeed(south, "sync")
    monkeypatch.setenv("GRAINWIRE_DATA", str(south))
    page.follow()
    assert page.broker in (site.path / "grainlet.json").read_text() and count(hub) == 300
