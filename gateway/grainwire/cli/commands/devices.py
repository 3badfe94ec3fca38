"""`device` and `flash`."""

import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ...ingest.foreign.source import (
    HTTP,
    LINES,
    TOPIC,
    Source,
    is_board,
    shown_link,
)
from ...oms.errors import GrainwireError, printable
from ...provision import enrol
from ...service import adoption
from ...store.devices import Device
from ...store.opening import open_hub
from ...store.sqlite.folder import DataFolder
from ...times import format_time, now_ms
from ..options import (
    AS_JSON,
    BROKER_PASSWORD,
    NAME,
    broker_password,
    data_path,
    existing_folder,
    existing_storage,
    required_folder,
    wifi_password,
)
from ..output import print_table, say_progress, to_json
from ..parser import MANY, command, count, option, switch
from .fleet import chosen_hub, run_pass

BOARD = (
    option(
        "--wifi SSID",
        "the network to join; its password is asked for, or is in GRAINWIRE_WIFI_PASSWORD",
    ),
    option("--pin FILE", "trust only this certificate of your TLS broker", type=Path),
    option("--ca FILE", "trust this CA instead; the board must then set its own clock", type=Path),
    BROKER_PASSWORD,
    option("--updates", "whether the board takes updates over its link", choices=("on", "off")),
)
FACTS = (
    option("--place TEXT", "where the device is, in words"),
    option("--pose X,Y,Z", "where it is, in metres"),
    option("--pose-frame FRAME", "the coordinate frame of the pose"),
    option("--tag", "a tag for its readings; may be repeated", **MANY),
)
FOREIGN = (
    option(
        "--topic FILTER",
        "an MQTT topic that it publishes on, with + and # as wildcards; may be repeated",
        action="append",
    ),
    option("--lines PORT", "a serial port on which readings are printed"),
    option("--baud", "that port's speed (default: 115200)", type=count),
    option(
        "--field FIELD[=NAME]",
        "store only such fields, perhaps renamed; * is a wildcard; may be repeated",
        action="append",
    ),
    option(
        "--unit [FIELD=]UNIT", "the unit of one field, or of all; may be repeated", action="append"
    ),
    option("--time FIELD", "the field with the time (default: the time of arrival)"),
    option("--timezone ZONE", "the zone of times that name none (default: UTC)"),
)
DEFAULT_CONFIG = Path("grainlet.json")
CONFIG = option(
    "--config FILE",
    f"the board's configuration file to write (usually {DEFAULT_CONFIG})",
    type=Path,
)


def described(options: Namespace, link: str | None) -> Device:
    facts = (options.place, options.pose, options.pose_frame, options.tag)
    return enrol.new_device(options.name, link, *facts)


def board_settings(options: Namespace, link: str | None) -> enrol.Config:
    """Wi-Fi, updates, and a login for the user's own broker."""
    settings: enrol.Config = {}
    if options.wifi:
        settings = {"wifi": options.wifi, "wifi_password": wifi_password(options.wifi)}
    if options.updates:
        settings["updates"] = options.updates == "on"
    user = enrol.user_named_in(link)
    password = broker_password(user, options.broker_password_file)
    if user and password is not None:
        settings |= {"user": user, "password": password}
    return settings


@command(
    "device add",
    "boiler --link mqtt://192.0.2.10:1883 --config grainlet.json",
    NAME,
    option(
        "--link",
        "how the board reaches the gateway: mqtt[s]://[USER@]HOST:PORT, usb, uart:N or serial:PATH",
    ),
    switch("--plain", "it publishes OMS grains itself, without grainlet"),
    switch("--http", "it posts readings over HTTP"),
    *FOREIGN,
    CONFIG,
    *BOARD,
    *FACTS,
)
def device_add(options: Namespace) -> None:
    """Enrol a board and write its configuration, or add another maker's device."""
    ways = [way for way in ("link", "plain", TOPIC, LINES, HTTP) if _is_given(options, way)]
    if len(ways) != 1:
        raise GrainwireError(
            "give either --link LINK, or for a device with no grainlet one of --plain,"
            " --topic FILTER, --lines PORT and --http"
        )
    is_foreign = ways[0] in (TOPIC, LINES, HTTP)
    for other in BOARD if is_foreign else FOREIGN:
        if _is_given(options, other.key):
            raise GrainwireError(f"{other.names[0]} does not go with --{ways[0]}")
    if is_foreign:
        _add_foreign(options, Source(ways[0]))
        return
    device = described(options, options.link)
    settings = board_settings(options, options.link)
    path = options.config or (None if device.plain else DEFAULT_CONFIG)
    with DataFolder(data_path(options)) as folder:
        settings |= enrol.trust_settings(folder, device.link, options.pin, options.ca)
        config = enrol.enrol(folder, device, path, settings)
    print(f"enrolled {device.name} (id {device.id.hex()})")
    say_where(config, path)


def _is_given(options: Namespace, name: str) -> bool:
    return getattr(options, name) is not None and getattr(options, name) is not False


def _add_foreign(options: Namespace, source: Source) -> None:
    source = enrol.with_options(source, vars(options))
    if options.config and source.way != TOPIC:
        raise GrainwireError(f"--config does not go with --{source.way}")
    device = replace(described(options, None), link=source.link)
    with DataFolder(data_path(options)) as folder:
        enrol.check_port_is_free(folder, device)
        config = enrol.enrol(folder, device, options.config, {})
        listen_for(folder, device)
    print(f"enrolled {device.name} (id {device.id.hex()})")
    if source.way == TOPIC:
        say_where(config, options.config)
    elif source.way == LINES:
        print(f"the gateway reads {source.port} at {source.baud} baud whenever it is plugged in")
    else:
        print(f"POST to /api/v1/devices/{device.name}/readings, with `grainwire token`'s token")


def listen_for(folder: DataFolder, device: Device) -> None:
    if why := adoption.listen_for(folder, device):
        print(printable(f"note: it cannot be heard yet, since {why}"), file=sys.stderr)


@command(
    "device rotate",
    "boiler --config grainlet.json",
    NAME,
    CONFIG,
    *BOARD,
)
def device_rotate(options: Namespace) -> None:
    """Give a device a new key; the old one counts until the new one is used."""
    with existing_folder(options) as folder:
        write_new_key(
            folder, options, "has a new key; the old one counts until it uses the new one"
        )


def write_new_key(
    folder: DataFolder, options: Namespace, news: str, *, moved: bool = False
) -> None:
    """A board that has moved must trust its new gateway's broker, not the old one's."""
    device = folder.devices.named(options.name)
    path = options.config or (DEFAULT_CONFIG if is_board(device) else None)
    settings = board_settings(options, device.link)
    if options.pin or options.ca or moved:
        settings |= enrol.trust_settings(folder, device.link, options.pin, options.ca)
    config = enrol.rotate(folder, device, path, settings)
    print(f"{device.name} {news}")
    say_where(config, path)


def say_where(config: enrol.Config, path: Path | None) -> None:
    if "topic" in config:
        print(f"publish one grain a message to {config['topic']}")
    if path:
        print(f"wrote {path}, which holds its secret: copy it to the board, and keep it private")
    else:
        print(f"login for the embedded broker: user {config['user']} password {config['password']}")


@command("device revoke", "boiler", NAME)
def device_revoke(options: Namespace) -> None:
    """Stop taking a device's readings, at once; those stored stay."""
    with existing_folder(options) as folder:
        folder.devices.revoke(folder.devices.named(options.name), now_ms())
    print(f"revoked {options.name}; its stored readings stay")


def _state(device: Device) -> str:
    if device.imported:
        return "imported"
    return "active" if device.revoked_ms is None else "revoked"


@command("device list", "", AS_JSON)
def device_list(options: Namespace) -> None:
    """List the enrolled devices."""
    with existing_storage(options) as storage:
        devices = [
            {
                "name": device.name,
                "id": device.id.hex(),
                "link": shown_link(device),
                "place": device.place,
                "enrolled": format_time(device.enrolled_ms),
                "state": _state(device),
            }
            for device in storage.devices.all()
        ]
    if options.json:
        print(to_json(devices, indent=2))
    elif devices:
        print_table(list(devices[0]), [list(device.values()) for device in devices])
    else:
        print("no devices yet: plug in a board and run `grainwire flash NAME`")


@command(
    "device move",
    "boiler --to south",
    NAME,
    option("--hub URL", "the hub (default: GRAINWIRE_HUB, else the settings')"),
    option("--to GATEWAY", "on the old gateway: hand it over, with its keys"),
    option("--from GATEWAY", "on the new gateway: take it from there", dest="source"),
    option("--link", "on the new gateway: the board's new link"),
    CONFIG,
    *BOARD,
)
def device_move(options: Namespace) -> None:
    """Move a board to another gateway, through the hub."""
    if options.to and (options.source or options.link or options.config):
        raise GrainwireError("--to is for the old gateway; --from, --link and --config for the new")
    url, path = chosen_hub(options.hub, options), data_path(options)
    from ...fleet import moving
    from ...fleet.passes import Replication

    own = required_folder(options) if options.to else DataFolder(path)
    with own as folder, open_hub(url, create=False) as hub:
        replication = Replication(folder, hub)
        if options.to:
            receiver = moving.give(folder, hub, replication.member, options.name, options.to)
            run_pass(replication)
            print(f"{options.name} is revoked here, and {receiver.name} takes it at its next sync")
            return
        run_pass(replication)
        link = options.link and enrol.check_link(options.link)
        if folder.devices.find(options.name) and not (link or options.config):
            print(f"{options.name} is on this gateway")
            return
        if not folder.devices.find(options.name):
            moving.take_over(folder, hub, options.name, options.source)
        if link:
            folder.devices.update(replace(folder.devices.named(options.name), link=link))
        run_pass(replication)
        write_new_key(folder, options, "is on this gateway, with a new key", moved=bool(link))


@command(
    "flash",
    "boiler --wifi workshop",
    NAME,
    option("--port PORT", "its serial port (default: the one board on USB)"),
    option("--board", "its model, such as pico-w (default: what it says it is)"),
    option("--program FILE", "your program (default: a ready one)", type=Path),
    switch("--overwrite", "replace your program, or another enrolment"),
    option("--link", "as for `device add` (default: usb, or this host's broker with --wifi)"),
    option("--drive DIR", "the CIRCUITPY or UF2 drive, if it is not found", type=Path),
    option("--image FILE", "a MicroPython .bin or .uf2 to write first", type=Path),
    option("--module FILE", "a driver to copy; may be repeated", type=Path, **MANY),
    option("--wait SECONDS", "how long to wait for a reading (usually 45)", type=count),
    *BOARD,
    *FACTS,
)
def flash(options: Namespace) -> None:
    from ...provision.flash import Flash, Request

    def allows(loss: str) -> bool:
        if options.overwrite or not sys.stdin.isatty():
            return bool(options.overwrite)
        return input(f"{printable(loss)}. Go ahead? [y/N] ").strip().lower() in ("y", "yes")

    device = described(options, options.link)
    settings = board_settings(options, options.link)
    with DataFolder(data_path(options)) as folder:
        if options.pin or options.ca:
            settings |= enrol.trust_settings(folder, device.link, options.pin, options.ca)
        where = (options.port, options.drive, options.board)
        files = (options.program, options.module, options.image)
        request = Request(device, settings, *where, *files, options.wait)
        Flash(folder, request, say_progress, allows).run()
