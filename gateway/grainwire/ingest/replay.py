"""A second look at the quarantine, as after an upgrade of the gateway or a change of options."""

from ..oms.errors import GrainError
from ..store.devices import Device, Quarantined
from ..store.sqlite.devices import KEPT_BYTES
from ..store.sqlite.folder import DataFolder
from .dating import Dated
from .foreign.source import is_board, source_of
from .foreign_readings import Past, enter_again, read_again
from .ledger import Ledger
from .plain import date_bare, verify_bare
from .verification import LOST_SHAPE, MISFIT, Refused, verify_whole


def replay(folder: DataFolder, device_id: bytes | None = None) -> tuple[int, int]:
    """Store what is valid now, under its own number and time. Returns (stored, still refused)."""
    stored = refused = 0
    with folder.database.transaction():
        ledger = Ledger(folder)
        devices = {device.id: device for device in folder.devices.all()}
        kept, has_new_reason = [], False
        for entry, held in list(folder.quarantine.entries(device_id)):
            try:
                stored += _enter(ledger, devices[held.device], held)
            except GrainError as error:
                refused += 1
                # A board's reason may tell of more than the bytes that were kept of it.
                is_whole = not is_board(devices[held.device])
                if is_whole and len(held.grain) < KEPT_BYTES and error.reason != held.reason:
                    held, has_new_reason = held._replace(code=error.code, reason=error.reason), True
                kept.append((entry, held))
            else:
                ledger.boot(held.boot).quarantined -= 1
                folder.quarantine.remove(entry)
        if has_new_reason:  # all of them, to keep their order
            for entry, _ in kept:
                folder.quarantine.remove(entry)
            folder.quarantine.add([held for _, held in kept])
        ledger.write()
    return stored, refused


def refusal_today(folder: DataFolder, device: Device, held: Quarantined) -> GrainError | None:
    """What a replay would say of it, with its cause. Nothing is stored."""
    if source := source_of(device):
        try:
            read_again(Past(Ledger(folder), device), source, held)
        except GrainError as error:
            return error
        return None
    verdict = verify_bare(held.grain) if device.plain else verify_whole(0, held.grain)
    if not isinstance(verdict, Refused):
        return None
    if held.reason in (LOST_SHAPE, MISFIT):  # no grain could be built, so none was kept
        return GrainError(
            held.code, held.reason, "lost shape" if held.reason == LOST_SHAPE else None
        )
    if len(held.grain) < KEPT_BYTES and (device.plain or verdict.error.reason == held.reason):
        return verdict.error
    return GrainError(held.code, held.reason, verdict.error.cause)


def _enter(ledger: Ledger, device: Device, held: Quarantined) -> int:
    if source := source_of(device):
        return enter_again(ledger, device, source, held)
    verdict = verify_bare(held.grain) if device.plain else verify_whole(0, held.grain)
    if isinstance(verdict, Refused):
        raise verdict.error
    dated = Dated([held.time_ms], held.clock) if held.clock and held.time_ms else None
    if device.plain and dated:
        dated = date_bare(verdict, dated.times[0], True) or dated
    ledger.enter(device, ledger.boot(held.boot), held.seq, [verdict], [held.uptime_ms], dated)
    return 1
