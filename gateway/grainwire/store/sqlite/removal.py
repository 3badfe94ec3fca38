"""Taking readings back for good, here and on the hub: a device's, or an import's.

The long part goes in small commits, so that a gateway runs on. After a cut, a second try ends it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from ...oms.errors import GrainwireError
from ...oms.grain import parents
from ...oms.protection import Attempt
from ...times import now_ms
from ..audit import WITHDRAWAL
from ..devices import Boot, Device, past_setting
from ..filter import Filter
from ..grains import Row
from ..names import boot_of
from ..replication import withdrawal_of
from ..settings import YEAR_MS
from .folder import DataFolder
from .segment_rows import TABLES, counts_in

_SEGMENTS_A_STEP = 200
_OF_A_DEVICE = ("shapes", "rollups", "quarantine", "declarations", "orders", "log_lines")


class Holdings(NamedTuple):
    """What would go."""

    boots: list[Boot]
    rows: list[Row]  # the readings that are whole grains

    @property
    def size(self) -> int:
        return sum(boot.stored for boot in self.boots) + len(self.rows)


def holdings(folder: DataFolder, name: str, only: list[Boot] | None = None) -> Holdings:
    """Of a device, or of some of its boots. It raises if a policy keeps any of them."""
    ids = {device.id for device in folder.devices.bearing(name)}
    boots = only or [boot for boot in folder.boots.all() if boot.device in ids]
    wanted = Filter(device=name, type="observation", superseded=True)
    rows = list(folder.queries.rows(wanted, "arrival"))
    if only:
        rows = [row for row in rows if boot_of(row.grain) in {boot.label for boot in only}]
    preset = folder.settings.preset()
    kept_from = now_ms() - preset.keep_years * YEAR_MS
    is_young = any(boot.stored and (boot.last_ms or kept_from) >= kept_from for boot in boots)
    if preset.keep_years and preset.keep_tags is None and is_young:
        raise GrainwireError(f"this store's preset keeps readings for {preset.keep_years} years")
    for row in rows:
        check_removal(folder, row)
    return Holdings(boots, rows)


def check_removal(folder: DataFolder, row: Row) -> None:
    attempt = Attempt(row.grain, None, "the operator took it back", now_ms(), {})
    folder.guard.check_removal(row, attempt)


def remove_device(folder: DataFolder, name: str) -> int:
    """Its key goes first, so that nothing more arrives. Returns how many readings went."""
    with step(folder):
        holdings(folder, name)
        if enrolled := folder.devices.find(name):
            folder.devices.revoke(enrolled, now_ms())
    held = holdings(folder, name)
    remove_readings(folder, held)
    with step(folder):
        for one in folder.corrections():
            if one.device == name and one.grain:
                folder.writing.retract(one.grain.address, "its device was removed")
        for device in folder.devices.bearing(name):
            forget(folder, device)
    for _ in folder.expiry.sweep():
        pass
    return held.size


def remove_readings(folder: DataFolder, held: Holdings) -> None:
    database = folder.database
    sql = (
        "SELECT id, boot, count, prefixes, iif(last_boot IS NULL, NULL, data) FROM segments"
        f" WHERE boot = ? LIMIT {_SEGMENTS_A_STEP}"
    )
    # A joined segment stands under the first of its boots, so the boots are taken in that order.
    due = sorted((boot.row for boot in held.boots), reverse=True)
    if database.one("SELECT 1 FROM journal WHERE last_shape NOT NULL"):
        with step(folder):
            folder.segments.compact()  # a bundle has other devices' readings too
    while due:
        with step(folder):
            left = _SEGMENTS_A_STEP
            while due and left > 0:
                segments = database.all(sql, (due[-1],))
                for row_id, *row in segments:
                    folder.segments.drop(row_id, counts_in(*row))
                if not segments:
                    _empty(folder, due.pop())
                left -= len(segments) or 1
    with step(folder):
        for row in held.rows:
            withdraw(folder, row)


def withdraw(folder: DataFolder, row: Row) -> None:
    """With the board's grain that it hides. Another gateway's copy stays that gateway's."""
    sources = filter(None, map(folder.grains.find, parents(row.grain.fields)[:1]))
    # Shredding is slower, but takes the content files that no other grain names.
    remove = folder.erasure.remove if "content_refs" in row.grain.fields else folder.grains.remove
    remove(row.id, WITHDRAWAL)
    for source in sources:
        if source.state.is_source and not folder.grains.is_cited(source.grain.address):
            folder.grains.remove(source.id, WITHDRAWAL)


def forget(folder: DataFolder, device: Device) -> None:
    """Inside a step, once it has no readings. Its id stays, since the audit chain names it."""
    database = folder.database
    for table in ("stays", "summaries"):
        sql = f"DELETE FROM {table} WHERE shape IN (SELECT id FROM shapes WHERE device = ?)"
        database.run(sql, (device.id,))
    for table in ("gaps", "boot_notes", "imports"):
        sql = f"DELETE FROM {table} WHERE boot IN (SELECT row FROM boots WHERE device = ?)"
        database.run(sql, (device.id,))
    for table in (*_OF_A_DEVICE, "boots"):
        database.run(f"DELETE FROM {table} WHERE device = ?", (device.id,))
    database.run("DELETE FROM settings WHERE name = ?", (past_setting(device),))
    nameless = Device(device.id, f"removed-{device.id.hex()}", None, removed=True)
    folder.devices.rewrite(
        replace(nameless, enrolled_ms=device.enrolled_ms, revoked_ms=device.revoked_ms)
    )
    folder.audit.append(WITHDRAWAL, withdrawal_of(device.id))


@contextmanager
def step(folder: DataFolder) -> Iterator[None]:
    """It makes room, so it may use the reserve."""
    with folder.database.urgently(), folder.writing.transaction():
        yield


def _empty(folder: DataFolder, boot: int) -> None:
    """Of what is not sealed."""
    for table in TABLES[1:]:
        folder.database.run(f"DELETE FROM {table} WHERE boot = ?", (boot,))
    sql = "UPDATE boots SET removed = removed + stored, stored = 0 WHERE row = ?"
    folder.database.run(sql, (boot,))
