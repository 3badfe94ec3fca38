"""Who may speak just now. Any thread may ask, and a change by another process counts at once."""

import hmac
import logging
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from ..oms.errors import GrainwireError
from ..store.database import DamagedError, StoreError
from ..store.devices import Device
from ..store.keys import DeviceKey, Keys
from ..store.sqlite.devices import LocalDevices
from .foreign.source import is_board

_RETRY_S = 2

_log = logging.getLogger(__name__)


class Enrolled(NamedTuple):
    device: Device
    keys: list[DeviceKey]  # newest first
    is_board: bool


class Roster:
    def __init__(self, devices: LocalDevices, keys: Keys) -> None:
        """`devices` must have a connection that nothing else uses at the same time."""
        self.trouble: str | None = None  # why some device cannot be heard
        self.keyless: list[str] = []
        self._retry_at = 0.0
        self._devices = devices
        self._keys = keys
        self._lock = threading.Lock()
        self._revision = -1
        self._members: dict[bytes | str, Enrolled] = {}

    def get(self, id_or_call_sign: bytes | str) -> Enrolled | None:
        return self.members().get(id_or_call_sign)

    def devices(self) -> list[Device]:
        return [member.device for key, member in self.members().items() if isinstance(key, bytes)]

    def login(self, name: str, password: str) -> tuple[Device, DeviceKey] | None:
        member = self.get(name)
        for key in member.keys if member else ():
            if member and hmac.compare_digest(key.password.encode(), password.encode()):
                return member.device, key
        return None

    def members(self) -> dict[bytes | str, Enrolled]:
        """By id and by call sign. What cannot be read stays as it was, and is tried again."""
        with self._lock:
            try:
                revision = self._revision_now()
                if revision != self._revision or (
                    (self.trouble or self.keyless) and time.monotonic() > self._retry_at
                ):
                    self._retry_at = time.monotonic() + _RETRY_S
                    self._load()
                    self._revision = revision
            except StoreError as error:
                self._report(
                    self.trouble if self._members else str(error)
                )  # the commit checks again
            return self._members

    def _revision_now(self) -> int:
        with suppress(DamagedError):
            return self._devices.revision()
        return 0

    def _load(self) -> None:
        members: dict[bytes | str, Enrolled] = {}
        trouble, keyless = None, []
        for device in self._devices.all():
            if device.revoked_ms is not None:
                continue
            try:
                keys = self._keys.of_device(device.id)
            except (GrainwireError, OSError) as error:
                trouble = f"the key of {device.name} cannot be read: {error}"
                keys = self._members[device.id].keys if device.id in self._members else []
            if keys:
                members[device.id] = members[device.call_sign] = Enrolled(
                    device, keys, is_board(device)
                )
            elif not trouble:
                keyless.append(device.name)
        for name in set(keyless) - set(self.keyless):
            _log.warning("%s has no key: put it back, or `grainwire device rotate` it", name)
        self._members, self.keyless = members, keyless
        self._report(trouble)

    def _report(self, trouble: str | None) -> None:
        if trouble and trouble != self.trouble:
            _log.warning("%s", trouble)
        self.trouble = trouble
