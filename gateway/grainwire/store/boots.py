"""Each boot of each device: how far its readings have come, and what dates them."""

from dataclasses import dataclass, fields
from operator import attrgetter
from typing import NamedTuple

from .database import Database

IMPORTED = b"file"  # starts the id of a boot that stands for an imported file, and is no restart


@dataclass
class Boot:
    row: int
    device: bytes
    id: bytes
    life: int  # from 1; above it only where a board has used the same boot id again
    rank: int | None = None  # boots' readings arrive in the order in which they were taken
    # Every number below `next_seq` is in exactly one of the four counts after it.
    next_seq: int = 0
    stored: int = 0
    quarantined: int = 0
    lost: int = 0
    removed: int = 0
    last_ms: int | None = None
    clock: str | None = None
    first_sync: bytes | None = None
    last_sync: bytes | None = None
    # The host's monotonic clock minus the uptime, and the boot of the host in which that holds.
    host_boot: bytes | None = None
    host_offset_ms: int | None = None
    not_before_ms: int | None = None
    not_after_ms: int | None = None
    uptime_ms: int | None = None
    seen_ms: int | None = None
    health: bytes | None = None

    @property
    def label(self) -> str:
        return self.id.hex() + (f"-{self.life}" if self.life > 1 else "")


class Totals(NamedTuple):
    boots: int = 0
    stored: int = 0
    quarantined: int = 0
    lost: int = 0
    removed: int = 0


class Gap(NamedTuple):
    boot: str
    first_seq: int
    size: int


_NAMES = [field.name for field in fields(Boot)]
_NOTES = [*_NAMES[_NAMES.index("clock") : _NAMES.index("uptime_ms")], "health"]
_PROGRESS = [name for name in _NAMES[4:] if name not in _NOTES]
_SELECT = f"SELECT {', '.join(_NAMES)} FROM boots JOIN boot_notes ON boot = row"
_UPDATES = [
    (f"UPDATE {table} SET {' = ?, '.join(names)} = ? WHERE rowid = ?", attrgetter(*names, "row"))
    for table, names in (("boots", _PROGRESS), ("boot_notes", _NOTES))
]


class Boots:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, row: int) -> Boot:
        return self._select("WHERE row = ?", row)[0]

    def all(self) -> list[Boot]:
        return self._select("")

    def lives(self, device: bytes, boot_id: bytes) -> list[Boot]:
        return self._select("WHERE device = ? AND id = ? ORDER BY life", device, boot_id)

    def latest(self, device: bytes) -> Boot | None:
        """The boot that was heard from last."""
        found = self._select("WHERE device = ? ORDER BY seen_ms DESC, row DESC LIMIT 1", device)
        return found[0] if found else None

    def begin(self, device: bytes, boot_id: bytes, life: int) -> Boot:
        row = self._database.run(
            "INSERT INTO boots (device, id, life, next_seq, stored, quarantined, lost, removed)"
            " VALUES (?, ?, ?, 0, 0, 0, 0, 0)",
            (device, boot_id, life),
        )
        self._database.run("INSERT INTO boot_notes (boot) VALUES (?)", (row,))
        return Boot(row, device, boot_id, life)

    def save(self, boot: Boot) -> None:
        for sql, values in _UPDATES:  # SQLite writes no page for a row that stays the same
            self._database.run(sql, values(boot))

    def next_rank(self) -> int:
        return self._database.advance("boots_ranked")

    def last_time_before(self, boot: Boot) -> int | None:
        """The time of the device's newest reading from an earlier boot."""
        sql = "SELECT max(last_ms) FROM boots WHERE device = ? AND rank < ?"
        time: int | None = self._database.one(sql, (boot.device, boot.rank))
        return time

    def add_gap(self, boot: Boot, until: int) -> None:
        """The readings from `boot.next_seq` up to `until` will never come."""
        size = until - boot.next_seq
        self._database.run("INSERT INTO gaps VALUES (?, ?, ?)", (boot.row, boot.next_seq, size))
        boot.lost += size
        boot.next_seq = until

    def gaps(self, device: bytes, limit: int) -> list[Gap]:
        """Newest first."""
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

    def _select(self, clause: str, *values: object) -> list[Boot]:
        return [Boot(*row) for row in self._database.all(f"{_SELECT} {clause}", values)]
