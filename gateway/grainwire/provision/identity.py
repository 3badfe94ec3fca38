"""Who a board that is being flashed will be: the device that it was, or a new one."""

import ipaddress
import re
import socket
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from ..oms.errors import GrainwireError, brief
from ..service.control import Answer
from ..store.devices import Device
from ..store.keys import DeviceKey
from ..store.sqlite.folder import DataFolder
from . import enrol
from .enrol import Config


class Identity:
    def __init__(self, folder: DataFolder, wanted: Device, earlier: Config) -> None:
        self._folder = folder
        self._wanted = wanted
        self._earlier = earlier
        self.device = folder.devices.find(wanted.name)
        keys = folder.keys.of_device(self.device.id) if self.device else []
        self._key = next((key for key in keys if key.secret.hex() == earlier.get("key")), None)
        self.keeps_key = self._key is not None

    def conflict(self) -> str | None:
        """What would be given up, if anything."""
        if self.keeps_key:
            return None
        was = str(self._earlier.get("device"))
        known = {device.id.hex(): device for device in self._folder.devices.ever()}
        if self._earlier and was not in known:
            return f"the board is {brief(self._earlier.get('name'))} of another gateway"
        if self._earlier and known[was].revoked_ms is None and known[was] != self.device:
            return f"the board is enrolled as {known[was].name}"
        if self.device and not self._earlier and self._folder.boots.latest(self.device.id):
            return f"another board has been {self.device.name}, and its key would stop counting"
        return None

    def earlier_link(self) -> str | None:
        return self._earlier.get("link")

    def settings(self, link: str, settings: Config) -> Config:
        """Those that the board had are kept, unless they are given anew."""
        kept = enrol.own_settings(self._earlier)
        if link != self.earlier_link() or not self.keeps_key or settings.keys() & {"pin", "ca"}:
            kept = {name: value for name, value in kept.items() if name not in ("pin", "ca")}
        settings = kept | settings
        if not settings.keys() & {"pin", "ca"}:
            settings |= enrol.trust_settings(self._folder, link, None, None)
        return settings

    def trial_configuration(self, link: str, settings: Config) -> Config:
        """As it will be, but for the key. Nothing is enrolled."""
        return enrol.configuration(
            replace(self._wanted, link=link), DeviceKey(0, bytes(32)), settings
        )

    def configuration(self, link: str, settings: Config) -> Config:
        """Enrols the board if it is new."""
        devices = self._folder.devices
        key: DeviceKey
        if self.device is None:
            self.device = devices.with_free_call_sign(replace(self._wanted, link=link))
            key = devices.add(self.device)
        else:
            facts = ("place", "pose", "pose_frame", "tags")
            given = {name: value for name in facts if (value := getattr(self._wanted, name))}
            self.device = replace(self.device, link=link, **given)
            devices.update(self.device)
            key = self._key or devices.rotate(self.device)
        return enrol.configuration(self.device, key, settings)


def broker_link(gateway: Answer | None) -> str:
    """The running gateway's broker, or else the embedded one, as a board on the network sees it."""
    described = " ".join(gateway["links"]) if gateway else "mqtt://0.0.0.0:1883"
    found = re.search(r"(mqtts?)://([^\s:]+):(\d+)", described)
    if found is None:
        raise GrainwireError(
            "the running gateway has no broker: start it with --listen or --broker"
        )
    host = _own_address() if re.fullmatch(r"0\.0\.0\.0|localhost|127\..*", found[2]) else found[2]
    return f"{found[1]}://{host}:{found[3]}"


def _own_address() -> str:
    addresses = {
        interface: address.address
        for interface, found in psutil.net_if_addrs().items()
        for address in found
        if address.family == socket.AF_INET
        and not ipaddress.ip_address(address.address).is_loopback
    }
    with suppress(OSError):
        for route in Path("/proc/net/route").read_text().splitlines():
            interface, destination, *_ = route.split()
            if destination == "00000000" and interface in addresses:
                return addresses[interface]
    if len(addresses) != 1:
        raise GrainwireError("cannot tell this host's address: give --link mqtt://ADDRESS:1883")
    return next(iter(addresses.values()))
