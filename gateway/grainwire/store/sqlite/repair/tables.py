"""The smaller tables: devices and settings by the chain, and the rest as their rows are found."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgpack

from ....oms.grain import read_trusted
from ....times import format_time, now_ms
from ...damage import UNREADABLE
from ...devices import Device, check_name
from ...jumps import Jumps
from ...memory.entries import PARTS
from ...memory.index import Model
from ...settings import AUDITED
from ..folder import DataFolder
from ..replica import Standing
from ..summaries import ROLLUP_CHECKSUM, ROLLUP_IS_SOUND
from .remains import Columns, FileRemains

_FIRST_WITH_CHECKSUMS = 4
# The settings that cannot be worked out again, and what reads each.
_SETTINGS: dict[str, Callable[[Any], object]] = {
    "hub": lambda text: Standing(**json.loads(text)),
    "clock": lambda text: Jumps(**json.loads(text)),
    "memory_model": lambda text: Model(*json.loads(text)),
    "memory_vectors": int,
    "last_run_ms": int,
    **dict.fromkeys(("influx_position", "outlet_names_v1", "home_assistant_forms_v1"), json.loads),
}
# For each table: what a sound row passes, and how many sources it is taken from. An older copy
# must not bring back an order, or an erased person's refused reading. A stray page of an index
# looks like one of `rejections` or `memory_jobs`.
_COPIED: dict[str, tuple[Callable[[Columns], object], int | None]] = {
    "quarantine": (lambda row: format_time(row["time_ms"] or 0), 2),
    "rejections": (lambda row: True, 1),
    "declarations": (lambda row: dict(json.loads(row["description"])) is not None, 2),
    "orders": (lambda row: dict(json.loads(row["given"] or "{}")) is not None, 1),
    "log_lines": (lambda row: format_time(row["time_ms"]), None),
    "imports": (lambda row: format_time(row["time_ms"]), 1),
    "replica_removed": (lambda row: True, 2),
    "replica_received": (lambda row: True, None),
    "memory_journal": (lambda row: [read_trusted(a[0]) for a in msgpack.unpackb(row["batch"])], 1),
    "memory_jobs": (lambda row: row["job"] == "extract", 1),
    "memory_vectors": (lambda row: len(row["coarse"]) == len(row["fine"]), None),
}


def salvaged(files: Sequence[FileRemains], table: str) -> Iterator[Columns]:
    """The damaged file's rows. If it has lost any, then those of its strays and of the backups."""
    yield from files[0].rows(table)
    if files[0].is_hurt(table):
        for other in files[1:]:
            yield from other.rows(table)


def enrol(folder: DataFolder, device: Device) -> None:
    if device.revoked_ms is None and folder.devices.find(device.name):
        device = replace(device, revoked_ms=now_ms())
    folder.devices.insert(device)
    subject = f"device {device.id.hex()}"
    if folder.audit.latest(subject, "device") != device.record():
        folder.audit.append("device", subject, device.record())


def save_devices(folder: DataFolder, files: Sequence[FileRemains], is_chain_whole: bool) -> None:
    """Where the chain has lost entries, a row may be newer than the last that it has."""
    found = {}
    sql = "SELECT subject, detail FROM audit WHERE kind = 'device' ORDER BY seq"
    for subject, detail in folder.database.all(sql):
        device_id = bytes.fromhex(subject.partition(" ")[2])
        found[device_id] = Device.recorded(device_id, detail)
    for row in () if is_chain_whole else salvaged(files[:2], "devices"):
        with suppress(*UNREADABLE):
            check_name(row["name"])
            found[row["id"]] = Device.of(list(row.values()))
    for device in sorted(found.values(), key=lambda device: -device.enrolled_ms):
        enrol(folder, device)


def save_settings(folder: DataFolder, files: Sequence[FileRemains], is_chain_whole: bool) -> None:
    database = folder.database
    for name in AUDITED:
        if (recorded := folder.audit.latest(name, "setting")) is not None:
            database.set(name, recorded)
    for row in salvaged(files, "settings"):
        with suppress(*UNREADABLE):
            if database.setting(row["name"]) is None:
                _SETTINGS[row["name"]](row["value"])
                database.set(row["name"], row["value"])
    for row in () if is_chain_whole else files[0].rows("settings"):
        if row["name"] in AUDITED and row["value"] != database.setting(row["name"]):
            with suppress(*UNREADABLE):
                folder.settings.set(row["name"], json.loads(row["value"]))


def save_the_rest(folder: DataFolder, files: Sequence[FileRemains]) -> list[str]:
    """Returns the tables that have lost rows."""
    database = folder.database
    for table, (is_sound, sources) in _COPIED.items():
        for row in salvaged(files[:sources], table):
            with suppress(*UNREADABLE):
                if is_sound(row):
                    _insert(folder, table, row)
    in_force = "SELECT id FROM grains WHERE ended_ms IS NULL"
    for table in ("memory_vectors", "memory_jobs"):
        database.run(f"DELETE FROM {table} WHERE id / {PARTS} NOT IN ({in_force})")
    database.run("DELETE FROM quarantine WHERE boot NOT IN (SELECT row FROM boots)")
    hurt = [table for table in (*_COPIED, "settings") if files[0].is_hurt(table)]
    return hurt if _save_rollups(folder, files) else [*hurt, "rollups"]


def _save_rollups(folder: DataFolder, files: Sequence[FileRemains]) -> bool:
    """True if the damaged file had them all."""
    database, is_whole = folder.database, True
    unsound = f"FROM rollups WHERE NOT {ROLLUP_IS_SOUND}"
    for source in files:
        for row in source.rows("rollups"):
            _insert(folder, "rollups", row)
        if source.version < _FIRST_WITH_CHECKSUMS:
            database.run(f"UPDATE rollups SET checksum = {ROLLUP_CHECKSUM} WHERE checksum IS NULL")
        is_whole &= not (files[0].is_hurt("rollups") or database.one(f"SELECT 1 {unsound}"))
        database.run(f"DELETE {unsound}")
        if is_whole:
            break
    return is_whole


def _insert(folder: DataFolder, table: str, row: Columns) -> None:
    sql = f"INSERT OR IGNORE INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    folder.database.run(sql, list(row.values()))
