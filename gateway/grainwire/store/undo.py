"""What can be taken back: a correction, or a whole import."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from ..oms.errors import GrainError, NotFoundError, brief, nearest
from ..times import now_ms
from .audit import WITHDRAWAL
from .devices import IMPORTED, Boot, Device, boot_id
from .names import boot_of
from .replication import withdrawal_of
from .sqlite import removal
from .sqlite.folder import DataFolder
from .sqlite.imports import Part
from .storage import Storage

IMPORT = "import"
_ID_DIGITS = 10
_GRAINS_A_STEP = 500


class Undoable(NamedTuple):
    id: str
    time_ms: int | None  # None for an import that an older release made
    action: str
    subject: str  # a sensor, or a file
    text: str


def recording(storage: Storage, file: str) -> AbstractContextManager[None]:
    """All that this connection stores meanwhile is one import. A hub keeps no such record."""
    if not isinstance(storage, DataFolder):
        return nullcontext()
    return storage.imports.recording(os.urandom(_ID_DIGITS // 2).hex(), now_ms(), file)


def undoable(folder: DataFolder) -> list[Undoable]:
    """Oldest first."""
    with folder.database.snapshot():
        found = [
            Undoable(
                grain.address[:_ID_DIGITS],
                grain.time_ms,
                one.action,
                f"{one.device}/{one.sensor}".removeprefix("/"),
                str(grain.fields.get("object")),
            )
            for one in folder.corrections()
            if (grain := one.grain)
        ]
        names = {device.id: device.name for device in folder.devices.all()}
        for import_id, parts in _imports(folder).items():
            boots = _boots(folder, parts)
            devices = ", ".join(sorted({names[boot.device] for boot in boots}))
            counts = {f"readings of {devices}": sum(boot.stored for boot in boots)}
            counts["grains"] = sum(len(folder.imports.grains(part)) for part in parts)
            text = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
            if text := text or (f"no readings are left of {devices}" if boots else ""):
                found.append(Undoable(import_id, parts[0].time_ms, IMPORT, parts[0].file, text))
    return sorted(found, key=lambda one: one.time_ms or 0)


def undo(folder: DataFolder, given: str) -> tuple[Undoable, list[str]]:
    """Returns what was undone, and a sentence on anything of it that stays."""
    known = {one.id: one for one in undoable(folder)}
    if (one := known.get(given.strip().lower()[:_ID_DIGITS])) is None:
        raise NotFoundError(
            f"nothing that can be undone has the id {brief(given)}{nearest(given, known)}"
        )
    if one.action == IMPORT:
        parts = _imports(folder)[one.id]
        notes = [*_undo_readings(folder, _boots(folder, parts)), *_undo_grains(folder, parts)]
        with removal.step(folder):
            folder.imports.forget(one.id)
        return one, notes
    with folder.writing.transaction():
        for grain in filter(None, (correction.grain for correction in folder.corrections())):
            if grain.address.startswith(one.id):
                folder.writing.retract(grain.address, "the operator undid it")
    return one, []


def _imports(folder: DataFolder) -> dict[str, list[Part]]:
    found = defaultdict(list)
    for part in folder.imports.parts():
        found[part.id].append(part)
    recorded = {part.boot for parts in found.values() for part in parts}
    for boot in folder.boots.all():
        if boot.id.startswith(IMPORTED) and boot.row not in recorded:
            own_id = boot.id.removeprefix(IMPORTED).hex()
            found[own_id].append(Part(own_id, None, "a file", boot.row, None, None))
    return found


def _boots(folder: DataFolder, parts: list[Part]) -> list[Boot]:
    return [folder.boots.get(part.boot) for part in parts if part.boot is not None]


def _undo_readings(folder: DataFolder, boots: list[Boot]) -> Iterator[str]:
    devices = {device.id: device for device in folder.devices.all()}
    copied: dict[bytes, list[Boot]] = defaultdict(list)
    for boot in boots:
        if devices[boot.device].is_copy:
            copied[boot.device].append(boot)
    files = [boot for boot in boots if boot.device not in copied]
    held = [removal.holdings(folder, devices[boot.device].name, [boot]) for boot in files]
    copies = [
        (devices[n], removal.holdings(folder, devices[n].name, own)) for n, own in copied.items()
    ]
    for boot, own in zip(files, held, strict=True):
        device = devices[boot.device]
        removal.remove_readings(folder, own)
        with removal.step(folder):
            folder.audit.append(WITHDRAWAL, withdrawal_of(device.id, boot.label))
            folder.imports.forget_boot(boot)
            if folder.boots.latest(device.id) is None:
                removal.forget(folder, device)
            elif boot.removed > len(own.rows):
                yield f"retention had removed some of {device.name}'s, and their rollups stay"
    for device, own in copies:
        yield from _undo_copy(folder, device, own)
    for _ in folder.expiry.sweep() if boots else ():
        pass


def _undo_copy(folder: DataFolder, device: Device, held: removal.Holdings) -> Iterator[str]:
    """A reading that has left its segment, to be given a state, is known only by its boot."""
    others = [one for one in folder.devices.bearing(device.name) if one.id != device.id]
    moved = [row for row in held.rows if row.stored_ms == row.grain.time_ms]
    own = [
        row
        for row in moved
        if all(
            folder.boots.last_heard_ms(d.id, boot_id(boot_of(row.grain))) is None for d in others
        )
    ]
    removal.remove_readings(folder, held._replace(rows=own))
    with removal.step(folder):
        removal.forget(folder, device)
    if doubtful := len(moved) - len(own):
        yield f"{doubtful:,} changed or cited readings stay, since they may have come another way"


def _undo_grains(folder: DataFolder, parts: list[Part]) -> Iterator[str]:
    """The newest go first, so that each is still under the policies of those before it."""
    ids = sorted((n for part in parts for n in folder.imports.grains(part)), reverse=True)
    own, protected, replacing = set(ids), 0, 0
    for start in range(0, len(ids), _GRAINS_A_STEP):
        with removal.step(folder):
            for row in filter(
                None, map(folder.grains.numbered, ids[start : start + _GRAINS_A_STEP])
            ):
                if any(older.id not in own for older in folder.guard.lineage(row)):
                    replacing += 1
                elif row.state.is_source and folder.grains.is_cited(row.grain.address):
                    continue
                else:
                    try:
                        removal.check_removal(folder, row)
                        removal.withdraw(folder, row)
                    except GrainError:
                        protected += 1
    if protected:
        yield f"{protected:,} grains stay, since their policies protect them"
    if replacing:
        yield f"{replacing:,} grains stay, since they replaced other grains or have been replaced"
