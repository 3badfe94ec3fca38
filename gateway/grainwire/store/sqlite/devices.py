"""A gateway's devices, their boots, and its quarantine."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

from ...oms.errors import GrainwireError
from ...times import now_ms
from ..damage import REPAIR, UNREADABLE
from ..database import DamagedError
from ..devices import (
    BOOT_FIELDS,
    COLUMNS,
    FILE_LINK,
    IMPORTED,
    Boot,
    Boots,
    BootValues,
    Device,
    Devices,
    Gap,
    Quarantine,
    Quarantined,
    Totals,
    boot_values,
    check_name,
)
from ..keys import DeviceKey, Keys
from .audit import LocalAudit
from .connection import LocalDatabase

_COLUMNS = ", ".join(COLUMNS)
KEPT_A_DEVICE = 1000  # the newest; older ones are still counted
KEPT_BYTES = 4096


def _device(row: Sequence[Any]) -> Device:
    try:
        return Device.of(row)
    except UNREADABLE as error:
        raise DamagedError(f"the list of devices is damaged; {REPAIR}") from error


class LocalDevices(Devices):
    def __init__(self, database: LocalDatabase, keys: Keys, audit: LocalAudit) -> None:
        self._database = database
        self._audit = audit
        self._keys = keys

    def revision(self) -> int:
        """Changes whenever a device or a key does."""
        return self._database.setting("devices_revision") or 0

    def ever(self) -> list[Device]:
        rows = self._database.all(f"SELECT {_COLUMNS} FROM devices ORDER BY name, enrolled_ms")
        return list(map(_device, rows))

    def with_id(self, device: bytes) -> Device | None:
        """Even if it was revoked."""
        rows = self._database.all(f"SELECT {_COLUMNS} FROM devices WHERE id = ?", (device,))
        return _device(rows[0]) if rows else None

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
            self.insert(self.with_free_call_sign(device))
            return self.rotate(device)

    def with_free_call_sign(self, device: Device) -> Device:
        """A device that was renamed still answers to its first name, so a new one cannot."""
        if not self._has_call_sign(device):
            return device
        return replace(device, call_sign=f"{device.name[:55]}-{device.id.hex()[:8]}")

    def for_files(self, name: str, now_ms: int) -> Device:
        """Where imported readings are filed. It is born revoked, so its name stays free."""
        check_name(name)
        with self._database.transaction():
            own = (d for d in self.all() if d.imported and not d.is_copy)
            device = next((d for d in own if d.name == name), None)
            if device is None:
                device = Device(
                    os.urandom(8), name, FILE_LINK, enrolled_ms=now_ms, revoked_ms=now_ms
                )
                self.insert(device)
                self._changed(device.id)
            return device

    def adopt(self, device: Device, keys: list[DeviceKey]) -> None:
        """A board from another gateway keeps its id. It may have been here before."""
        check_name(device.name)
        with self._database.transaction():
            if (namesake := self.find(device.name)) and namesake.id != device.id:
                raise GrainwireError(f"another device named {device.name} is enrolled here")
            if rival := self._has_call_sign(device):
                raise GrainwireError(f"{rival.name} uses the topics of {device.call_sign} here")
            self.rewrite(device)
            self._keys.save(device.id, keys)

    def update(self, device: Device, from_ms: int | None = None) -> None:
        """Its link and what the operator says of it. Readings taken before do not change."""
        with self._database.transaction():
            if before := self.with_id(device.id):
                facts = {"link": device.link, **device.placing._asdict()}
                self.rewrite(replace(before, **facts).after(before, from_ms or now_ms()))

    def rename(self, old: str, new: str) -> None:
        check_name(new)
        with self._database.transaction():
            devices, now = self.bearing(old), now_ms()
            if any(other.name == new for other in self.all()):
                raise GrainwireError(f"the name {new} is in use: rename or remove that device")
            for device in devices:
                self.rewrite(replace(device, name=new).after(device, now))

    def rewrite(self, device: Device) -> None:
        """Inside a transaction."""
        self._database.run("DELETE FROM devices WHERE id = ?", (device.id,))
        self.insert(device)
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
        with self._database.urgently(), self._database.transaction():
            sql = "UPDATE devices SET revoked_ms = ? WHERE id = ?"
            self._database.run(sql, (now_ms, device.id))
            self._changed(device.id)
            self._database.after_commit.append(partial(self._keys.destroy, device.id))

    def homes(self) -> dict[bytes, tuple[str, str]]:
        return {}

    def insert(self, device: Device) -> None:
        """Its row alone, with no key and no entry in the chain."""
        marks = ", ".join("?" * len(COLUMNS))
        self._database.run(f"INSERT INTO devices ({_COLUMNS}) VALUES ({marks})", device.row())

    def _has_call_sign(self, device: Device) -> Device | None:
        others = (one for one in self.all() if one.revoked_ms is None and one.id != device.id)
        return next((one for one in others if one.call_sign == device.call_sign), None)

    def _changed(self, device_id: bytes) -> None:
        if device := self.with_id(device_id):
            self._audit.append("device", f"device {device.id.hex()}", device.record())
        self._database.advance("devices_revision")


# Every commit rewrites the row of each boot that sent something, so what is wide and seldom
# changes stands apart, in `boot_notes`.
_NOTES = [*BOOT_FIELDS[BOOT_FIELDS.index("clock") : BOOT_FIELDS.index("uptime_ms")], "health"]
_PROGRESS = [name for name in BOOT_FIELDS[4:] if name not in _NOTES]
_SELECT = f"SELECT {', '.join(BOOT_FIELDS)} FROM boots LEFT JOIN boot_notes ON boot = row"
_SAVE_PROGRESS = f"UPDATE boots SET {' = ?, '.join(_PROGRESS)} = ? WHERE row = ?"
_SAVE_NOTES = (
    f"INSERT INTO boot_notes ({', '.join(_NOTES)}, boot) VALUES ({'?, ' * len(_NOTES)}?)"
    f" ON CONFLICT (boot) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _NOTES)}"
)
_SAVES = [
    (sql, itemgetter(*map(BOOT_FIELDS.index, (*names, "row"))))
    for sql, names in ((_SAVE_PROGRESS, _PROGRESS), (_SAVE_NOTES, _NOTES))
]


class LocalBoots(Boots):
    def __init__(self, database: LocalDatabase) -> None:
        self._database = database

    def get(self, row: int) -> Boot:
        return self._select("WHERE row = ?", row)[0]

    def all(self) -> Iterator[Boot]:
        """One at a time, since a board may start anew for each reading."""
        return (Boot(*row) for row in self._database.each(_SELECT))

    def last_row(self) -> int:
        return self._database.one("SELECT max(row) FROM boots") or 0

    def in_rows(self, first: int, last: int) -> list[Boot]:
        return self._select("WHERE row BETWEEN ? AND ?", first, last)

    def lives(self, device: bytes, boot_id: bytes) -> list[Boot]:
        """A wrong `next_seq` would have new readings acked as known ones, so it is checked."""
        found = self._select("WHERE device = ? AND id = ? ORDER BY life", device, boot_id)
        if not all(boot.adds_up for boot in found):
            raise DamagedError(f"the counts of boot {boot_id.hex()} are damaged; {REPAIR}")
        return found

    def latest(self, device: bytes) -> Boot | None:
        found = self._select("WHERE device = ? ORDER BY seen_ms DESC, row DESC LIMIT 1", device)
        return found[0] if found else None

    def last_heard_ms(self, device: bytes, boot_id: bytes) -> int | None:
        sql = "SELECT max(coalesce(seen_ms, 0)) FROM boots WHERE device = ? AND id = ?"
        heard_ms: int | None = self._database.one(sql, (device, boot_id))
        return heard_ms

    def begin(self, device: bytes, boot_id: bytes, life: int, row: int | None = None) -> Boot:
        row = self._database.run(
            "INSERT INTO boots (row, device, id, life, next_seq, stored, quarantined, lost,"
            " removed) VALUES (?, ?, ?, ?, 0, 0, 0, 0, 0)",
            (row, device, boot_id, life),
        )
        return Boot(row, device, boot_id, life)

    def save(self, boot: Boot) -> None:
        for sql, values in _SAVES:
            self._database.run(sql, values(boot_values(boot)))

    def save_changes(self, changes: Sequence[tuple[BootValues, BootValues]]) -> None:
        """Each is a boot as it is stored, and as it is now."""
        for sql, values in _SAVES:
            rows = [row for old, new in changes if (row := values(new)) != values(old)]
            self._database.run_many(sql, rows)

    def next_rank(self) -> int:
        return self._database.advance("boots_ranked")

    def last_time_before(self, boot: Boot) -> int | None:
        """The time of the device's newest reading from an earlier boot.

        After a restore, boots can arrive out of order. One that outlasted this one is not earlier.
        """
        sql = "SELECT max(last_ms) FROM boots WHERE device = ? AND rank < ? AND last_ms <= ?"
        time: int | None = self._database.one(sql, (boot.device, boot.rank, boot.not_after_ms))
        return time

    def add_gap(self, boot: Boot, until: int) -> None:
        """The readings from `boot.next_seq` up to `until` will never come."""
        size = until - boot.next_seq
        self._database.run("INSERT INTO gaps VALUES (?, ?, ?)", (boot.row, boot.next_seq, size))
        boot.lost += size
        boot.next_seq = until

    def gaps(self, device: bytes, limit: int) -> list[Gap]:
        rows = self._database.all(
            "SELECT boot, first_seq, count FROM gaps JOIN boots ON row = boot WHERE device = ?"
            " ORDER BY rank DESC, first_seq DESC LIMIT ?",
            (device, limit),
        )
        return [Gap(self.get(boot).label, first, size) for boot, first, size in rows]

    def totals(self) -> dict[bytes, Totals]:
        rows = self._database.all(
            "SELECT device, total(substr(id, 1, 4) != ?), sum(stored), sum(quarantined),"
            " total(lost), sum(removed) FROM boots GROUP BY device",
            (IMPORTED,),
        )
        return {device: Totals(*map(int, counts)) for device, *counts in rows}

    def troubles(self) -> list[tuple[bytes, float, int]]:
        """The devices that have any, with how many readings are lost and how many quarantined."""
        return self._database.all(
            "SELECT device, total(lost), sum(quarantined) FROM boots INDEXED BY boots_in_trouble"
            " WHERE lost OR quarantined GROUP BY device"
        )

    def _select(self, clause: str, *values: object) -> list[Boot]:
        return [Boot(*row) for row in self._database.all(f"{_SELECT} {clause}", values)]


_QUARANTINED = ", ".join(Quarantined._fields)


class LocalQuarantine(Quarantine):
    def __init__(self, database: LocalDatabase) -> None:
        self._database = database

    def add(self, refused: list[Quarantined]) -> None:
        sql = f"INSERT INTO quarantine ({_QUARANTINED}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        for held in refused:
            self._database.run(sql, held._replace(grain=held.grain[:KEPT_BYTES]))
        for device in {held.device for held in refused}:
            self._database.run(
                "DELETE FROM quarantine WHERE device = ?1 AND id <= (SELECT id FROM quarantine"
                " WHERE device = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)",
                (device, KEPT_A_DEVICE),
            )

    def drop_containing(self, data: bytes) -> None:
        self._database.run("DELETE FROM quarantine WHERE instr(grain, ?)", (data,))

    def entries(self, device: bytes | None = None) -> Iterator[tuple[int, Quarantined]]:
        sql = (
            f"SELECT id, {_QUARANTINED} FROM quarantine WHERE ?1 IS NULL OR device = ?1 ORDER BY id"
        )
        return ((row[0], Quarantined(*row[1:])) for row in self._database.each(sql, (device,)))

    def remove(self, entry: int) -> None:
        self._database.run("DELETE FROM quarantine WHERE id = ?", (entry,))

    def count_rejections(self, counts: Mapping[str, int]) -> None:
        for reason, count in counts.items():
            self._database.run(
                "INSERT INTO rejections VALUES (?1, ?2)"
                " ON CONFLICT (reason) DO UPDATE SET count = count + ?2",
                (reason, count),
            )

    def rejections(self) -> dict[str, int]:
        return dict(self._database.all("SELECT reason, count FROM rejections"))

    def shown(self, device: bytes | None = None) -> Iterator[dict[str, Any]]:
        sql = (
            "SELECT time_ms, name, b.id, life, seq, code, reason, grain FROM quarantine q"
            " JOIN devices d ON d.id = q.device JOIN boots b ON row = boot"
            " WHERE ?1 IS NULL OR q.device = ?1 ORDER BY q.id"
        )
        names = ("time_ms", "device", "boot", "seq", "code", "reason", "bytes")
        for time_ms, name, boot, life, *rest in self._database.each(sql, (device,)):
            label = Boot(0, b"", boot, life).label
            yield dict(zip(names, (time_ms, name, label, *rest), strict=True))
