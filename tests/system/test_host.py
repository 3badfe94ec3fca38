"""`install-service` and `doctor`."""

import os
import pwd
import shutil
import subprocess
from pathlib import Path

import pytest

from grainwire.links import usb
from grainwire.oms.errors import GrainwireError
from grainwire.provision import doctor, service_files
from grainwire.service.gateway import Settings, in_background
from grainwire.store.sqlite.folder import DataFolder
from support.needs import program
from support.site import counting


def problems(site, **settings):
    found = doctor.examine(Settings(site.data, **settings))
    return {finding.subject: finding.text for finding in found if finding.level == "problem"}


def test_the_unit_is_valid_and_hardened(site):
    site.data = site.path / 'a "data" folder, 100% $HOME'
    options = ("--serial", "/dev/ttyACM*", "--broker", site.url, "--backup-dir", "/mnt/usb")
    site.cli("install-service", "--root", site.path, *options)
    unit = site.path / "etc/systemd/system/grainwire.service"
    assert f'{site.path}/a \\"data\\" folder, 100%% $$HOME" "--' in unit.read_text()
    assert f'"--broker={site.url}" "--serial=/dev/ttyACM*"' in unit.read_text()
    assert (
        '"2e8a", ENV{ID_MM_DEVICE_IGNORE}="1"'
        in (site.path / "etc/udev/rules.d/70-grainwire.rules").read_text()
    )
    assert '$HOME" "-/mnt/usb"\n' in unit.read_text()
    analyze = program("systemd-analyze")
    verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert verified.returncode == 0 and "grainwire.service:" not in verified.stderr, verified.stderr
    assert (
        subprocess.run([analyze, "security", "--offline=true", "--threshold=45", unit]).returncode
        == 0
    )


def test_a_service_needs_a_real_user_and_a_password_in_a_file(site):
    assert "no user" in site.refusal(
        "install-service", "--root", site.path, "--user", "no-such-user"
    )
    assert "password-file" in site.refusal(
        "install-service", "--root", site.path, "--broker", "mqtt://me@h"
    )
    assert "unit file" in site.refusal(
        "install-service", "--root", site.path, "--serial", "a\nUser=root"
    )


@pytest.mark.parametrize("closed", ["env", "python"])
def test_a_service_is_refused_if_its_user_cannot_reach_the_interpreter(site, monkeypatch, closed):
    link, interpreter = site.path / "env/python3", site.path / "python/python3"
    for path in (link, interpreter):
        path.parent.mkdir()
    interpreter.touch()
    link.symlink_to(interpreter)
    monkeypatch.setattr("sys.executable", str(link))
    me = pwd.getpwuid(os.getuid())
    service_files.check_reach(site.path, me, [])
    with pytest.raises(GrainwireError, match=f"nobody cannot reach {link}.*install.py"):
        service_files.check_reach(site.path, pwd.getpwnam("nobody"), [])
    (site.path / closed).chmod(0o600)
    try:
        with pytest.raises(GrainwireError, match="cannot reach"):
            service_files.check_reach(site.path, me, [])
    finally:
        (site.path / closed).chmod(0o700)


def test_a_service_cannot_use_the_hosts_tmp():
    with pytest.raises(GrainwireError, match="a /tmp of its own"):
        service_files.check_reach(Path("/"), pwd.getpwuid(os.getuid()), [Path("/tmp/not-there")])


def test_what_the_user_may_not_write_is_written_through_sudo(site, monkeypatch):
    sudo = site.path / "sudo"
    sudo.write_text('#!/bin/sh\n[ -z "$REFUSE" ] && exec "$@"\n')
    sudo.chmod(0o755)
    monkeypatch.setenv("PATH", f"{site.path}:{os.environ['PATH']}")

    def forbidden(*_, **__):
        raise PermissionError

    monkeypatch.setattr(Path, "mkdir", forbidden)  # root may write anywhere
    arguments = (site.path, pwd.getpwuid(os.getuid()), site.data, [], None)
    unit, rule = service_files.write_service(*arguments)
    assert "ExecStart=" in unit.read_text() and "ID_MM_DEVICE_IGNORE" in rule.read_text()
    assert unit.stat().st_mode & 0o777 == 0o644
    monkeypatch.setenv("REFUSE", "1")
    with pytest.raises(GrainwireError, match="have root run"):
        service_files.write_service(*arguments)


def test_doctor_on_the_broker_and_the_ports(site):
    port = site.cable().ends[0]
    result = site.run(
        "doctor", "--broker", site.url, "--serial", port, "--serial", site.path / "ttyACM9"
    )
    assert result.returncode == 1
    for words in ("cannot reach", f"process {os.getpid()} has {port} open", "there is no"):
        assert words in result.stdout
    broker = site.mosquitto("allow_anonymous false")
    assert "refuses the login" in site.run("doctor", "--broker", site.url).stdout
    assert "cannot listen" in site.run("doctor", "--listen", f"127.0.0.1:{site.port}").stdout
    broker.kill()
    site.mosquitto()
    site.gateway("--broker", site.url)
    assert "takes the login" in site.cli("doctor", "--broker", site.url)


def test_doctor_on_permissions_disk_clock_and_keys(site, monkeypatch):
    site.enrol("boiler")
    next((site.data / "keys").glob("device-*")).chmod(0o644)
    with DataFolder(site.data) as folder:
        folder.database.set("last_run_ms", 2**42)
    now = doctor.host.now()._replace(synchronised=False)
    monkeypatch.setattr(doctor.host, "now", lambda: now)
    usage = shutil.disk_usage(site.data)._replace(free=5 << 20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: usage)
    monkeypatch.setattr(
        os, "access", lambda path, _mode: path != os.devnull
    )  # root may open anything
    found = problems(site, serial=[os.devnull])
    assert "usermod -aG" in found["port"] and "only 5 MB" in found["disk"]
    assert "behind" in found["clock"] and "chmod 600" in found["keys"]


def test_doctor_on_modem_manager(site, monkeypatch):
    monkeypatch.setattr(doctor, "RULE_FOLDERS", [site.path / "etc/udev/rules.d"])
    site.start(shutil.copy(shutil.which("sleep"), site.path / "ModemManager"), "60")
    assert "install-service" in problems(site)["ModemManager"]
    site.cli("install-service", "--root", site.path)
    assert "ModemManager" not in problems(site)


def test_doctor_on_brltty(site, monkeypatch):
    monkeypatch.setattr(doctor, "RULE_FOLDERS", [site.path])

    def levels():
        return [
            one.level for one in doctor.examine(Settings(site.data)) if "remove brltty" in one.text
        ]

    assert levels() == []
    (site.path / "85-brltty.rules").touch()
    assert levels() == ["note"]
    site.start(shutil.copy(shutil.which("sleep"), site.path / "brltty"), "60")
    assert levels() == ["problem"]


@pytest.mark.parametrize("enrolled", [True, False])
def test_usb_is_searched_only_while_an_enrolled_board_is_missing(site, monkeypatch, enrolled):
    ends, stranger = site.cable().ends, site.cable(lambda *_: pytest.fail("written to")).ends[0]
    looks = []
    monkeypatch.setattr(usb, "board_ports", lambda: looks.append(1) or [stranger, ends[0]])
    config = site.enrol("boiler", f"serial:{ends[1]}" if enrolled else site.url)
    with in_background(Settings(site.data, serial=[], trust_clock=True)):
        if enrolled:
            site.board(config, counting(3)).finish()
    assert (bool(looks), site.values()) == ((True, [0, 1, 2]) if enrolled else (False, []))
