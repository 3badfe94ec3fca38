"""`device`."""

from argparse import Namespace
from pathlib import Path

from ..links.address import parse_broker
from ..oms.errors import GrainwireError
from ..provision import enrol
from ..store.devices import Device
from ..store.folder import DataFolder
from ..store.times import format_time
from ..store.wall_clock import now_ms
from .options import broker_password, data_path, existing_folder, local_folder, secret
from .output import print_table, to_json

_DEFAULT_CONFIG = Path("grainlet.json")


def described(options: Namespace, link: str | None) -> Device:
    facts = (options.place, options.pose, options.pose_frame, options.tag)
    return enrol.new_device(options.name, link, *facts)


def board_settings(options: Namespace, link: str | None) -> enrol.Config:
    """Wi-Fi, and a login for the user's own broker."""
    settings = {}
    if options.wifi:
        what = f"the Wi-Fi password of {options.wifi}"
        settings = {"wifi": options.wifi, "wifi_password": secret(what, "GRAINWIRE_WIFI_PASSWORD")}
    user = parse_broker(link).user if link and link.lower().startswith("mqtt") else None
    password = broker_password(options, user)
    if user and password is not None:
        settings |= {"user": user, "password": password}
    return settings


def add(options: Namespace) -> None:
    if options.plain == (options.link is not None):
        raise GrainwireError("give either --link LINK, or --plain for a device with no grainlet")
    device = described(options, options.link)
    settings = board_settings(options, options.link)
    path = options.config or (None if device.plain else _DEFAULT_CONFIG)
    with DataFolder(data_path(options)) as folder:
        settings |= enrol.trust_settings(folder, device.link, options.pin, options.ca)
        config = enrol.enrol(folder, device, path, settings)
    print(f"enrolled {device.name} (id {device.id.hex()})")
    _say_where(config, path)


def rotate(options: Namespace) -> None:
    with local_folder(options) as folder:
        write_new_key(
            folder, options, "has a new key; the old one counts until it uses the new one"
        )


def write_new_key(
    folder: DataFolder, options: Namespace, news: str, *, moved: bool = False
) -> None:
    """A board that has moved must trust its new gateway's broker, not the old one's."""
    device = folder.devices.named(options.name)
    path = options.config or (None if device.plain else _DEFAULT_CONFIG)
    settings = board_settings(options, device.link)
    if options.pin or options.ca or moved:
        settings |= enrol.trust_settings(folder, device.link, options.pin, options.ca)
    config = enrol.rotate(folder, device, path, settings)
    print(f"{device.name} {news}")
    _say_where(config, path)


def _say_where(config: enrol.Config, path: Path | None) -> None:
    if "topic" in config:
        print(f"publish one grain a message to {config['topic']}")
    if path:
        print(f"wrote {path}, which holds its secret: copy it to the board, and keep it private")
    else:
        print(f"login for the embedded broker: user {config['user']} password {config['password']}")


def revoke(options: Namespace) -> None:
    with local_folder(options) as folder:
        folder.devices.revoke(folder.devices.named(options.name), now_ms())
    print(f"revoked {options.name}; its stored readings stay")


def _state(device: Device) -> str:
    if device.imported:
        return "imported"
    return "active" if device.revoked_ms is None else "revoked"


def show(options: Namespace) -> None:
    with existing_folder(options) as folder:
        devices = [
            {
                "name": device.name,
                "id": device.id.hex(),
                "link": device.link or "plain",
                "place": device.place,
                "enrolled": format_time(device.enrolled_ms),
                "state": _state(device),
            }
            for device in folder.devices.all()
        ]
    if options.json:
        print(to_json(devices, indent=2))
    elif devices:
        print_table(list(devices[0]), [list(device.values()) for device in devices])
    else:
        print("no devices yet: plug in a board and run `grainwire flash NAME`")
