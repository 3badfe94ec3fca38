"""Who may speak just now. Any thread may ask, and a change by another process counts at once."""

import hmac
import logging
import threading
from typing import NamedTuple

from ..oms.errors import GrainwireError
from ..store.database import StoreError
from ..store.devices import Device
from ..store.keys import DeviceKey, Keys
from ..store.sqlite.devices import LocalDevices

_log = logging.getLogger(__name__)


class Enrolled(NamedTuple):
    device: Device
    keys: list[DeviceKey]  # newest first


class Roster:
    def __init__(self, devices: LocalDevices, keys: Keys) -> None:
        """`devices` must have a connection that nothing else uses at the same time."""
        self._devices = devices
        self._keys = keys
        self._lock = threading.Lock()
        self._revision = -1
        self._members: dict[bytes | str, Enrolled] = {}

    def get(self, id_or_name: bytes | str) -> Enrolled | None:
        return self._current().get(id_or_name)

    def devices(self) -> list[Device]:
        return [member.device for key, member in self._current().items() if isinstance(key, bytes)]

    def login(self, name: str, password: str) -> tuple[Device, DeviceKey] | None:
        member = self.get(name)
        for key in member.keys if member else ():
            if member and hmac.compare_digest(key.password.encode(), password.encode()):
                return member.device, key
        return None

    def _current(self) -> dict[bytes | str, Enrolled]:
        with self._lock:
            try:
                revision = self._devices.revision()
                if revision != self._revision:
                    self._members = self._load()
                    self._revision = revision
            except StoreError:
                pass  # the commit checks again, and reports the trouble
            return self._members

    def _load(self) -> dict[bytes | str, Enrolled]:
        members: dict[bytes | str, Enrolled] = {}
        for device in self._devices.all():
            if device.revoked_ms is not None:
                continue
            try:
                keys = self._keys.of_device(device.id)
            except (GrainwireError, OSError, ValueError) as error:
                _log.warning("%s: %s", device.name, error)
                continue
            if keys:
                members[device.id] = members[device.name] = Enrolled(device, keys)
            else:
                _log.warning("%s has no key: `grainwire device rotate` makes one", device.name)
        return members
