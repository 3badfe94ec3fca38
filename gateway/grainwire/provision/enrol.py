"""Enrolling a device, and the configuration file that tells it who it is."""

import json
import math
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..ingest.foreign.messages import MAX_NAME, MAX_SENSORS
from ..ingest.foreign.source import LINES, TOPIC, Source, is_board, is_foreign, source_of
from ..links import topics
from ..links.address import parse_broker
from ..oms.errors import GrainwireError, brief
from ..store.devices import Device, check_name
from ..store.files import write_private
from ..store.keys import DeviceKey
from ..store.sqlite.folder import DataFolder
from ..times import now_ms, parse_zone

Config = dict[str, Any]
_MAX_TEXT = 200
_MAX_TAGS = 32
_MAX_SSID = 32
_MAX_CONFIG = 8192  # what a board reads
_PLACEHOLDERS = ("THIS-HOST", "HOST", "ADDRESS", "0.0.0.0")
_USUAL_BAUD, _MAX_BAUD = 115_200, 12_000_000


def check_link(link: str) -> str:
    """The link as a board will read it."""
    if re.fullmatch(r"usb|uart:[0-9]{1,2}|serial:.+", link):
        return link
    if not link.lower().startswith("mqtt"):
        raise GrainwireError(
            f"{brief(link)} is not a link: use mqtt://HOST:PORT, mqtts://HOST:PORT, usb, uart:N"
            " or serial:PATH"
        )
    url = parse_broker(link)
    if ":" in url.endpoint.host:
        raise GrainwireError("boards reach a broker by IPv4 address or by name")
    if url.endpoint.host.upper() in _PLACEHOLDERS and url.endpoint.host.upper() in link:
        raise GrainwireError(
            f"no board can reach {url.endpoint.host.upper()}: put the address that the broker has"
            " on the board's network in its place"
        )
    return str(url)


def check_ssid(name: str) -> None:
    if not 0 < len(name.encode(errors="replace")) <= _MAX_SSID:
        raise GrainwireError(f"a Wi-Fi network's name has 1 to {_MAX_SSID} bytes")


def new_device(
    name: str,
    link: str | None,
    place: str | None = None,
    pose: str | None = None,
    pose_frame: str | None = None,
    tags: Sequence[str] = (),
) -> Device:
    check_name(name)
    if len(tags) > _MAX_TAGS:
        raise GrainwireError(f"a device has at most {_MAX_TAGS} tags")
    if pose_frame and not pose:
        raise GrainwireError("--pose-frame needs --pose")
    return Device(
        os.urandom(8),
        name,
        None if link is None else check_link(link),
        place and _text("a place", place),
        pose and _pose(pose),
        pose_frame and _text("a frame", pose_frame),
        tuple(dict.fromkeys(_text("a tag", tag) for tag in tags)),
        now_ms(),
    )


def moved(
    device: Device,
    place: str | None = None,
    pose: str | None = None,
    pose_frame: str | None = None,
    tags: Sequence[str] | None = None,
) -> Device:
    """None keeps what the device has, and an empty text takes it away."""
    place = (device.place if place is None else place) or None
    pose = (device.pose if pose is None else pose) or None
    frame = (device.pose_frame if pose and pose_frame is None else pose_frame) or None
    new = new_device(device.name, None, place, pose, frame, device.tags if tags is None else tags)
    return replace(device, **new.placing._asdict())


def relinked(device: Device, link: str) -> Device:
    if not is_board(device):
        raise GrainwireError(f"{device.name} is no board: see `grainwire device options`")
    return replace(device, link=check_link(link))


def with_options(source: Source, given: Mapping[str, Any]) -> Source:
    """`given` has `device add`'s options by name. An empty text takes one back."""
    changes: dict[str, Any] = {}
    for option, way in (("topic", TOPIC), ("lines", LINES), ("baud", LINES)):
        if given.get(option) is not None and source.way != way:
            raise GrainwireError(f"--{option} is for a device that is added with --{way}")
    if given.get("topic"):
        changes["topics"] = tuple(dict.fromkeys(map(topics.check_filter, given["topic"])))
    if given.get("lines") is not None:
        port = _text("a port", given["lines"])
        changes["port"] = os.path.abspath(port) if os.name == "posix" else port
    if source.way == LINES:
        changes["baud"] = source.baud or _USUAL_BAUD if given.get("baud") is None else given["baud"]
        if not 0 < changes["baud"] <= _MAX_BAUD:
            raise GrainwireError("--baud is the speed in Serial.begin(), such as 9600")
    if given.get("field"):
        pairs = (text.partition("=") for text in given["field"] if text)
        changes["fields"] = tuple((_name(old), sign and _name(new)) for old, sign, new in pairs)
        new_names = [new for _, new in changes["fields"] if new]
        is_merging = any(new and re.search(r"[*?]", old) for old, new in changes["fields"])
        if is_merging or len(set(new_names)) < len(new_names):
            raise GrainwireError("--field FIELD=NAME gives a name to one field, and not to several")
    if given.get("unit"):
        pairs = (text.rpartition("=") for text in given["unit"] if text)
        changes["units"] = tuple((_name(field or "*"), _name(unit)) for field, _, unit in pairs)
    if given.get("time") is not None:
        changes["time"] = given["time"] and _name(given["time"])
    if given.get("timezone") is not None:
        changes["zone"] = given["timezone"] and str(parse_zone(given["timezone"]))
    source = source._replace(**changes)
    if max(map(len, (source.topics, source.fields, source.units))) > MAX_SENSORS:
        raise GrainwireError(f"a device has at most {MAX_SENSORS} topics, fields and units")
    if source.zone and not source.time and source.way in (TOPIC, LINES):
        raise GrainwireError("--timezone needs --time FIELD")
    return source


def check_port_is_free(folder: DataFolder, device: Device) -> None:
    port = (source := source_of(device)) and source.port and os.path.realpath(source.port)
    for other in folder.devices.all() if port else ():
        its = source_of(other) if other.revoked_ms is None and other.id != device.id else None
        if its and its.port and os.path.realpath(its.port) == port:
            raise GrainwireError(f"{other.name} prints its lines on that port already")


def configuration(device: Device, key: DeviceKey, settings: Config) -> Config:
    """`settings` are the board's own, and may replace the login for the embedded broker."""
    name = device.call_sign
    login = {"user": name, "password": key.password}
    if device.link is None:
        return {"version": 1, "name": name, "topic": topics.up(name, True), **login}
    if is_foreign(device.link):
        return {"version": 1, "name": name, **login}
    identity = {"device": device.id.hex(), "key": key.secret.hex(), "key_number": key.number}
    config = {"version": 1, "name": name, **identity, "link": device.link}
    return config | (login if device.link.startswith("mqtt") else {}) | settings


def own_settings(config: Config) -> Config:
    """What to carry from an earlier configuration into a new one."""
    given = ["version", "name", "device", "key", "key_number", "link", "topic"]
    try:
        if config["password"] == DeviceKey(0, bytes.fromhex(config["key"])).password:
            given += ["user", "password"]
    except (KeyError, ValueError, TypeError):
        pass
    return {name: value for name, value in config.items() if name not in given}


def kept_settings(device: Device, earlier: Config, source: str) -> Config:
    if earlier.get("name", device.call_sign) != device.call_sign:
        raise GrainwireError(f"{source} belongs to {brief(earlier['name'])}: name another file")
    return own_settings(earlier)


def trust_settings(
    folder: DataFolder, link: str | None, pin: Path | None, ca: Path | None
) -> Config:
    """Which broker a board on TLS will accept: by default, the embedded one."""
    if not (link and link.startswith("mqtts")):
        if pin or ca:
            raise GrainwireError("--pin and --ca are for an mqtts:// link")
        return {}
    if path := pin or ca:
        return {"pin" if pin else "ca": _first_certificate(path)}
    from ..links.certificate import certificate

    return {"pin": certificate(folder.keys)}


def user_named_in(link: str | None) -> str | None:
    return parse_broker(link).user if link and link.lower().startswith("mqtt") else None


def link_changes(folder: DataFolder, name: str, given: Mapping[str, str]) -> Config:
    """What a board must change in its configuration to use these. None removes a setting."""
    changes: Config = {key: value for key, value in given.items() if key not in ("pin", "ca")}
    if "wifi" in given:
        check_ssid(given["wifi"])
    device = folder.devices.named(name)
    link = device.link
    if "link" in given:
        link = check_link(given["link"])
        user = (parse_broker(link).user or device.call_sign) if link.startswith("mqtt") else None
        changes = {"user": user, "password": None} | changes | {"link": link}
    if given.keys() & {"link", "pin", "ca"}:
        pin, ca = (Path(given[key]) if key in given else None for key in ("pin", "ca"))
        changes |= {"pin": None, "ca": None} | trust_settings(folder, link, pin, ca)
    return changes


def check_self_signed(pin: str | None) -> None:
    """CircuitPython can only take a pin for a trusted root."""
    from cryptography import x509

    certificate = x509.load_pem_x509_certificate(pin.encode()) if pin else None
    if certificate and certificate.issuer != certificate.subject:
        raise GrainwireError(
            "CircuitPython can pin only a self-signed certificate: name the broker's CA with --ca"
        )


def config_bytes(config: Config) -> bytes:
    data = (json.dumps(config, indent=1, ensure_ascii=False) + "\n").encode()
    if len(data) > _MAX_CONFIG:
        raise GrainwireError(f"a board's configuration has at most {_MAX_CONFIG} bytes")
    return data


def parse_config(data: bytes) -> Config:
    """An existing configuration, or an empty one if these bytes are none."""
    try:
        config = json.loads(data)
    except ValueError:
        return {}
    if not isinstance(config, dict):
        return {}
    if isinstance(config.get("version"), int) and config["version"] > 1:
        raise GrainwireError("that configuration is from a newer grainwire: upgrade this one")
    return config


def write_config(path: Path, config: Config) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_private(path, config_bytes(config))
    except OSError as error:
        raise GrainwireError(f"cannot write {path}: {error.strerror}") from error


def enrol(folder: DataFolder, device: Device, path: Path | None, settings: Config) -> Config:
    """Either the device is enrolled and its file written, or neither."""
    try:
        with folder.database.transaction():
            device = folder.devices.with_free_call_sign(device)
            config = configuration(device, folder.devices.add(device), settings)
            if path:
                _refuse_to_replace_a_key(folder, path)
                write_config(path, config)
            return config
    except BaseException:
        folder.keys.destroy(device.id)
        raise


def rotate(folder: DataFolder, device: Device, path: Path | None, settings: Config) -> Config:
    """Write the device's configuration again with a new key, keeping the settings in it."""
    earlier = parse_config(path.read_bytes()) if path and path.is_file() else {}
    kept = kept_settings(device, earlier, str(path))
    if settings.keys() & {"pin", "ca"}:
        kept = {name: value for name, value in kept.items() if name not in ("pin", "ca")}
    settings = kept | settings
    if not settings.keys() & {"pin", "ca"}:
        settings |= trust_settings(folder, device.link, None, None)
    config = configuration(device, folder.devices.rotate(device), settings)
    if path:
        write_config(path, config)
    return config


def _refuse_to_replace_a_key(folder: DataFolder, path: Path) -> None:
    if not path.is_file() or not path.stat().st_size:
        return
    earlier = parse_config(path.read_bytes())
    in_use = {d.id.hex(): d.name for d in folder.devices.all() if d.revoked_ms is None}
    if name := in_use.get(str(earlier.get("device"))):
        raise GrainwireError(f"{path} holds the key of {name}: name another file, or remove it")
    if not {"version", "name"} <= earlier.keys():
        raise GrainwireError(f"{path} exists and is not a board's configuration: name another file")


def _text(what: str, text: str) -> str:
    text = unicodedata.normalize("NFC", text.strip())
    if not (text.isprintable() and 0 < len(text) <= _MAX_TEXT):
        raise GrainwireError(f"{what} is 1 to {_MAX_TEXT} printable characters, not {brief(text)}")
    return text


def _name(text: str) -> str:
    if len((name := _text("a field or a unit", text)).encode()) > MAX_NAME:
        raise GrainwireError(f"a field or a unit has at most {MAX_NAME} bytes")
    return name


def _pose(text: str) -> str:
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) not in (2, 3) or not all(map(math.isfinite, numbers)):
        raise GrainwireError(f"a pose is X,Y or X,Y,Z in metres, not {brief(text)}")
    return ",".join(map(repr, [*numbers, 0.0][:3]))


def _first_certificate(path: Path) -> str:
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding

    data = path.read_bytes()
    for load in (x509.load_pem_x509_certificate, x509.load_der_x509_certificate):
        try:
            return load(data.removeprefix(b"\xef\xbb\xbf")).public_bytes(Encoding.PEM).decode()
        except ValueError:
            continue
    raise GrainwireError(f"{path} holds no certificate in PEM or DER")
