"""Authentic readings that were refused, with the reason; and counts of what was not authentic."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .database import Database

KEPT_A_DEVICE = 1000  # the newest; older ones are still counted
KEPT_BYTES = 4096


class Held(NamedTuple):
    device: bytes
    boot: int
    seq: int
    uptime_ms: int
    time_ms: int | None
    clock: str | None
    code: str
    reason: str
    grain: bytes

    def shown(self, device: str, boot: str) -> dict[str, object]:
        """For people, given the names of its device and its boot."""
        place = {"device": device, "boot": boot, "seq": self.seq}
        return place | {"code": self.code, "reason": self.reason, "bytes": self.grain}


_COLUMNS = ", ".join(Held._fields)


class Quarantine:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, refused: list[Held]) -> None:
        sql = f"INSERT INTO quarantine ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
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

    def entries(self, device: bytes | None = None) -> Iterator[tuple[int, Held]]:
        sql = f"SELECT id, {_COLUMNS} FROM quarantine WHERE ?1 IS NULL OR device = ?1 ORDER BY id"
        return ((row[0], Held(*row[1:])) for row in self._database.each(sql, (device,)))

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
