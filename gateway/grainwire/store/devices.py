"""The enrolled devices."""

import json
import os
import re
from dataclasses import astuple, dataclass

from ..oms.errors import GrainwireError, brief
from .audit import Audit
from .database import Database
from .keys import DeviceKey, Keys

FILE_LINK = "file"  # of a device that stands for imported readings
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_COLUMNS = "id, name, link, place, pose, pose_frame, tags, enrolled_ms, revoked_ms"


@dataclass(frozen=True)
class Device:
    id: bytes
    name: str
    link: str | None  # None for a plain device
    place: str | None = None
    pose: str | None = None
    pose_frame: str | None = None
    tags: tuple[str, ...] = ()
    enrolled_ms: int = 0
    revoked_ms: int | None = None

    @property
    def plain(self) -> bool:
        return self.link is None

    @property
    def imported(self) -> bool:
        return self.link == FILE_LINK

    def record(self) -> str:
        """What the audit chain keeps of it."""
        return json.dumps(astuple(self)[1:])


def check_name(name: str) -> None:
    """A name is part of MQTT topics and of a login, so it is kept plain."""
    if not _NAME.fullmatch(name):
        raise GrainwireError(
            f"{brief(name)} cannot name a device: use up to 64 letters, digits, '.', '_' and '-',"
            " starting with a letter or a digit"
        )


def _facts(device: Device) -> tuple[str | None, ...]:
    return device.link, device.place, device.pose, device.pose_frame, json.dumps(device.tags)


class Devices:
    def __init__(self, database: Database, keys: Keys, audit: Audit) -> None:
        self._database = database
        self._audit = audit
        self._keys = keys

    def revision(self) -> int:
        """Changes whenever a device or a key does."""
        return self._database.setting("devices_revision") or 0

    def all(self) -> list[Device]:
        rows = self._database.all(f"SELECT {_COLUMNS} FROM devices ORDER BY name, enrolled_ms")
        return [Device(*row[:6], tuple(json.loads(row[6])), *row[7:]) for row in rows]  # type: ignore[call-arg]

    def find(self, name: str) -> Device | None:
        return next((d for d in self.all() if d.name == name and d.revoked_ms is None), None)

    def named(self, name: str) -> Device:
        device = self.find(name)
        if device is None:
            raise GrainwireError(f"no enrolled device is named {brief(name)}")
        return device

    def is_active(self, device: bytes) -> bool:
        sql = "SELECT 1 FROM devices WHERE id = ? AND revoked_ms IS NULL"
        return bool(self._database.one(sql, (device,)))

    def add(self, device: Device) -> DeviceKey:
        check_name(device.name)
        with self._database.transaction():
            if self.find(device.name):
                raise GrainwireError(
                    f"a device named {device.name} is already enrolled;"
                    " `grainwire device rotate` gives it a new key"
                )
            self._insert(device)
            return self.rotate(device)

    def for_files(self, name: str, now_ms: int) -> Device:
        """Where imported readings are filed. It is born revoked, so its name stays free."""
        check_name(name)
        with self._database.transaction():
            device = next((d for d in self.all() if d.name == name and d.imported), None)
            if device is None:
                device = Device(
                    os.urandom(8), name, FILE_LINK, enrolled_ms=now_ms, revoked_ms=now_ms
                )
                self._insert(device)
                self._changed(device.id)
            return device

    def adopt(self, device: Device, keys: list[DeviceKey]) -> None:
        """A board from another gateway keeps its id. It may have been here before."""
        check_name(device.name)
        with self._database.transaction():
            if (namesake := self.find(device.name)) and namesake.id != device.id:
                raise GrainwireError(f"another device named {device.name} is enrolled here")
            self._database.run("DELETE FROM devices WHERE id = ?", (device.id,))
            self._insert(device)
            self._keys.save(device.id, keys)
            self._changed(device.id)

    def update(self, device: Device) -> None:
        """Its link and what the operator says of it. Readings already stored do not change."""
        with self._database.transaction():
            self._database.run(
                "UPDATE devices SET link = ?, place = ?, pose = ?, pose_frame = ?, tags = ?"
                " WHERE id = ?",
                (*_facts(device), device.id),
            )
            self._changed(device.id)

    def rotate(self, device: Device) -> DeviceKey:
        """Add a key. The older ones count until the device first uses a newer."""
        with self._database.transaction():
            keys = self._keys.of_device(device.id)
            key = DeviceKey(keys[0].number + 1 if keys else 1, os.urandom(32))
            self._keys.save(device.id, [key, *keys])
            self._changed(device.id)
            return key

    def retire_keys(self, device: bytes, below: int) -> None:
        with self._database.transaction():
            if self.is_active(device):
                keys = self._keys.of_device(device)
                self._keys.save(device, [key for key in keys if key.number >= below])
                self._changed(device)

    def revoke(self, device: Device, now_ms: int) -> None:
        """The key goes too, so that restoring an older database does not bring the device back."""
        with self._database.transaction():
            sql = "UPDATE devices SET revoked_ms = ? WHERE id = ?"
            self._database.run(sql, (now_ms, device.id))
            self._changed(device.id)
            self._keys.destroy(device.id)

    def _insert(self, device: Device) -> None:
        self._database.run(
            f"INSERT INTO devices ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (device.id, device.name, *_facts(device), device.enrolled_ms, device.revoked_ms),
        )

    def _changed(self, device_id: bytes) -> None:
        for device in self.all():
            if device.id == device_id:
                self._audit.append("device", f"device {device.id.hex()}", device.record())
        self._database.advance("devices_revision")
