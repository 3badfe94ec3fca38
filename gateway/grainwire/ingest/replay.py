"""A second look at the quarantine, as after an upgrade of the gateway."""

from ..store.sqlite.folder import DataFolder
from .dating import Dated
from .ledger import Ledger
from .verification import Accepted, verify_whole


def replay(folder: DataFolder, device_id: bytes | None = None) -> tuple[int, int]:
    """Store what is valid now, under its own number and time. Returns (stored, still refused)."""
    stored = refused = 0
    with folder.database.transaction():
        ledger = Ledger(folder)
        devices = {device.id: device for device in folder.devices.all()}
        for entry, held in list(folder.quarantine.entries(device_id)):
            verdict = verify_whole(0, held.grain)
            if not isinstance(verdict, Accepted):
                refused += 1
                continue
            boot = ledger.boot(held.boot)
            dated = Dated([held.time_ms], held.clock) if held.clock and held.time_ms else None
            ledger.enter(devices[held.device], boot, held.seq, [verdict], [held.uptime_ms], dated)
            boot.quarantined -= 1
            folder.quarantine.remove(entry)
            stored += 1
        ledger.write()
    return stored, refused
