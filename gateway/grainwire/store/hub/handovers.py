"""Boards on their way from one gateway to another."""

from typing import NamedTuple

from ...oms.upgrade import parse_stamp
from ..boots import Boot
from .catalogue import BOOT
from .connection import HubDatabase


class Handover(NamedTuple):
    gateway: int  # that gives the board up
    device: bytes
    receiver: int
    time_ms: int  # the board's enrolment on the receiver
    sealed: bytes


class Handovers:
    def __init__(self, database: HubDatabase) -> None:
        self._database = database

    def offer(self, handover: Handover) -> None:
        self._database.run(
            "INSERT INTO handovers VALUES ($1, $2, $3, $4, $5) ON CONFLICT (gateway, device)"
            " DO UPDATE SET receiver = $3, time_ms = $4, sealed = $5",
            handover,
        )

    def released_to(self, receiver: int) -> list[Handover]:
        """Those that their gateway has stopped hearing, and that no gateway has taken since."""
        rows = self._database.all(
            f"SELECT h.{', h.'.join(Handover._fields)} FROM handovers h"
            " JOIN devices d ON d.gateway = h.gateway AND d.id = h.device"
            " WHERE receiver = $1 AND sealed IS NOT NULL AND revoked_ms IS NOT NULL AND NOT EXISTS"
            " (SELECT FROM devices WHERE id = h.device AND enrolled_ms >= h.time_ms)",
            (receiver,),
        )
        return [Handover(*row) for row in rows]

    def clear_taken(self, gateway: int) -> None:
        self._database.run(
            "UPDATE handovers h SET sealed = NULL WHERE gateway = $1 AND sealed IS NOT NULL"
            " AND EXISTS (SELECT FROM devices WHERE id = h.device AND enrolled_ms >= h.time_ms)",
            (gateway,),
        )

    def boots(self, device: bytes) -> list[Boot]:
        """Oldest first. Of a boot that two gateways have heard, the later word."""
        rows = self._database.all(
            f"SELECT {', '.join(BOOT)} FROM (SELECT DISTINCT ON (id, life) * FROM boots"
            " WHERE device = $1 ORDER BY id, life, next_seq DESC) b ORDER BY last_ms, life",
            (device,),
        )
        return [Boot(0, **dict(zip(BOOT, row, strict=True))) for row in rows]

    def numbers_held(self, device: bytes) -> dict[str, int]:
        """For each boot's label, the number after the last reading that is on the hub."""
        rows = self._database.all(
            "SELECT stamp, max(last_seq) + 1 FROM segments"
            " WHERE shape = ANY (ARRAY(SELECT id FROM shapes WHERE device = $1)) GROUP BY stamp"
            " ORDER BY 2",
            (device,),
        )
        return {parse_stamp(stamp).boot: number for stamp, number in rows}
