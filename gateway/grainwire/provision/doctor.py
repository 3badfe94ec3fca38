"""Looks at a host for the usual reasons why readings do not arrive."""

import glob
import os
import shutil
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from ..ingest.clock import Clock
from ..links import host, usb
from ..links.address import BrokerUrl, Endpoint
from ..links.mqtt import make_client
from ..oms.errors import GrainwireError
from ..service.control import Answer, live_state
from ..service.gateway import Settings
from ..store.damage import REPAIR
from ..store.jumps import LAST_RUN
from ..store.sqlite import checkup
from ..store.sqlite.folder import DATABASE_NAME, DataFolder

RULE_FOLDERS = ("/etc/udev/rules.d", "/run/udev/rules.d", "/lib/udev/rules.d")
_LOW_DISK = 100 << 20
_BROKER_S = 5


class Diagnosis(NamedTuple):
    level: str  # ok, note or problem
    subject: str
    text: str


def examine(settings: Settings) -> Iterator[Diagnosis]:
    gateway = live_state(settings.data)
    if gateway:
        yield Diagnosis("ok", "gateway", f"running, with {'; '.join(gateway['links'])}")
        if gateway["trouble"]:
            yield Diagnosis("problem", "gateway", gateway["trouble"])
    else:
        yield Diagnosis("note", "gateway", "not running: `grainwire run` starts it")
    last_run = None
    try:
        if (settings.data / DATABASE_NAME).exists():
            with DataFolder(settings.data) as folder:
                last_run = folder.database.setting(LAST_RUN)
                yield from _keys(folder)
                if damage := checkup.noted(folder):
                    yield Diagnosis("problem", "store", f"{damage['fault']}; {REPAIR}")
    except (GrainwireError, OSError) as error:
        yield Diagnosis("problem", "store", str(error))
    yield _disk(settings.data)
    yield _clock(last_run, gateway)
    yield from _ports(settings.serial or [], gateway)
    yield _modem_manager()
    yield from _brltty()
    if settings.broker:
        yield _broker(settings, settings.broker)
    elif gateway is None:
        yield from map(_listener, filter(None, (settings.listen, settings.listen_tls)))


def _keys(folder: DataFolder) -> Iterator[Diagnosis]:
    for path in folder.keys.folder.iterdir():
        if os.name == "posix" and path.stat().st_mode & 0o077:
            yield Diagnosis("problem", "keys", f"others can read {path}: chmod 600 it")
    if devices := folder.devices.all():
        yield Diagnosis("ok", "keys", f"this gateway is {folder.keys.gateway_did}")
    for device in devices:
        if device.revoked_ms is None and not folder.keys.of_device(device.id):
            yield Diagnosis(
                "problem", "keys", f"{device.name} has none: `grainwire device rotate` it"
            )


def _disk(data: Path) -> Diagnosis:
    present = next(
        folder for folder in (data.absolute(), *data.absolute().parents) if folder.exists()
    )
    if not (present.is_dir() and os.access(present, os.W_OK)):
        return Diagnosis("problem", "disk", f"{present} is not a folder that you can write to")
    free = shutil.disk_usage(present).free
    text = f"{free >> 20:,} MB free for {data}"
    if free < _LOW_DISK:
        return Diagnosis("problem", "disk", f"only {text}: make room, or `grainwire prune`")
    return Diagnosis("ok", "disk", text)


def _clock(last_run_ms: int | None, gateway: Answer | None) -> Diagnosis:
    now = host.now()
    doubt = gateway["clock_doubt"] if gateway else Clock(now, last_run_ms).doubt
    if doubt:
        return Diagnosis("problem", "clock", f"{doubt}: set it, or wait for a time server")
    if now.synchronised:
        return Diagnosis("ok", "clock", "synchronised")
    shown = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(now.wall_ms // 1000))
    return Diagnosis("note", "clock", f"no time server has set it; check that it is {shown}")


def _ports(patterns: list[str], gateway: Answer | None) -> Iterator[Diagnosis]:
    paths = [] if patterns else usb.board_ports()
    for pattern in patterns:
        paths += glob.glob(pattern)
        if not glob.glob(pattern):
            yield Diagnosis(
                "problem", "port", f"there is no {pattern}: check the cable and the name"
            )
    if not (paths or patterns):
        yield Diagnosis("note", "port", "no board is on USB")
    for path in paths:
        if not os.access(path, os.R_OK | os.W_OK):
            advice = f"`sudo usermod -aG {Path(path).group()} $USER`, and log in again"
            yield Diagnosis("problem", "port", f"you have no permission for {path}: {advice}")
        elif holders := usb.holders(os.path.realpath(path)) - {gateway and gateway["pid"]}:
            yield Diagnosis("problem", "port", f"process {min(holders)} has {path} open: close it")
        else:
            yield Diagnosis("ok", "port", path)


def _is_running(name: str) -> bool:
    return any(process.info["name"] == name for process in psutil.process_iter(["name"]))


def _brltty() -> Iterator[Diagnosis]:
    """Ubuntu's udev rules start it when a port appears that might be a braille display's."""
    text = "it takes the USB ports of boards with a CP210x or CH340 chip, as most ESP32s have:"
    text += (
        " unless you use a braille display, `sudo apt remove brltty` and plug the board in again"
    )
    if _is_running("brltty"):
        yield Diagnosis("problem", "brltty", text)
    elif any(any(Path(folder).glob("*-brltty.rules")) for folder in RULE_FOLDERS):
        yield Diagnosis("note", "brltty", text)


def _modem_manager() -> Diagnosis:
    if not _is_running("ModemManager"):
        return Diagnosis("ok", "ModemManager", "not running")
    if any(Path(folder, "70-grainwire.rules").exists() for folder in RULE_FOLDERS):
        return Diagnosis("ok", "ModemManager", "told to leave boards alone")
    advice = "`grainwire install-service` writes a rule that stops it"
    return Diagnosis(
        "problem", "ModemManager", f"it types into boards as they are plugged in: {advice}"
    )


def _broker(settings: Settings, url: BrokerUrl) -> Diagnosis:
    answers = []
    client = make_client(url, settings.broker_password, settings.broker_ca, "")
    client.on_connect = lambda _client, _user, _flags, code, _more: answers.append(code)
    try:
        client.connect(*url.endpoint, keepalive=_BROKER_S)
        deadline = time.monotonic() + _BROKER_S
        while not answers and time.monotonic() < deadline and not client.loop(0.1):
            pass
        client.disconnect()
    except OSError as error:
        return Diagnosis("problem", "broker", f"cannot reach {url}: {error.strerror or error}")
    if not answers:
        return Diagnosis("problem", "broker", f"{url} does not answer in MQTT")
    if answers[0].is_failure:
        return Diagnosis("problem", "broker", f"{url} refuses the login: {answers[0]}")
    return Diagnosis("ok", "broker", f"{url} takes the login")


def _listener(endpoint: Endpoint) -> Diagnosis:
    try:
        family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
        socket.create_server(endpoint, family=family).close()
    except OSError:
        advice = "if a broker runs there, name it with --broker"
        return Diagnosis(
            "problem", "broker", f"the embedded one cannot listen on {endpoint}: {advice}"
        )
    return Diagnosis("ok", "broker", f"the embedded one can listen on {endpoint}")
