"""The fleet's devices and boots. A board that has moved is one device, on its latest gateway."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...oms.upgrade import parse_stamp
from ..devices import COLUMNS, Boot, Boots, Device, Devices, Gap, Quarantine, Totals
from .catalogue import BOOT
from .connection import HubDatabase
from .names import DeviceNames

_CURRENT = "ORDER BY d.id, revoked_ms DESC NULLS FIRST, enrolled_ms DESC"


class HubDevices(Devices):
    def __init__(self, database: HubDatabase) -> None:
        self._database = database

    def revision(self) -> int:
        return int(self._database.one("SELECT sum(xmin::text::bigint) FROM devices") or 0)

    def ever(self) -> list[Device]:
        return sorted(
            (device for device, _ in self.placed()), key=lambda d: (d.name, d.enrolled_ms)
        )

    def placed(self) -> list[tuple[Device, str]]:
        """Each with the name of its gateway."""
        rows = self._database.all(
            f"SELECT DISTINCT ON (d.id) g.name, d.{', d.'.join(COLUMNS)}"
            f" FROM devices d JOIN gateways g ON g.id = d.gateway {_CURRENT}"
        )
        return [(Device.of(row[1:]), row[0]) for row in rows]

    def homes(self) -> dict[bytes, tuple[str, str]]:
        names = DeviceNames(self._database)
        return {one.id: (names.of(one.id, one.name), gateway) for one, gateway in self.placed()}


class HubBoots(Boots):
    def __init__(self, database: HubDatabase) -> None:
        self._database = database

    def latest(self, device: bytes) -> Boot | None:
        sql = f"SELECT {', '.join(BOOT)} FROM boots WHERE device = $1"
        rows = self._database.all(f"{sql} ORDER BY seen_ms DESC NULLS LAST LIMIT 1", (device,))
        return Boot(0, **dict(zip(BOOT, rows[0], strict=True))) if rows else None

    def last_heard_ms(self, device: bytes, boot_id: bytes) -> int | None:
        sql = "SELECT max(coalesce(seen_ms, 0)) FROM boots WHERE device = $1 AND id = $2"
        heard_ms: int | None = self._database.one(sql, (device, boot_id))
        return heard_ms

    def gaps(self, device: bytes, limit: int) -> list[Gap]:
        sql = "SELECT id, life, gaps FROM boots WHERE device = $1 AND lost > 0"
        return [
            Gap(Boot(0, device, boot_id, life).label, *gap)
            for boot_id, life, gaps in self._database.all(f"{sql} ORDER BY seen_ms DESC", (device,))
            for gap in json.loads(gaps)
        ][:limit]

    def totals(self) -> dict[bytes, Totals]:
        """What is stored is counted here: gateways' retention takes nothing from the hub."""
        stored = dict(
            self._database.all(
                "SELECT device, sum(count)::bigint FROM shapes JOIN (SELECT gateway, shape AS id,"
                " sum(count) AS count FROM segments GROUP BY 1, 2) s USING (gateway, id)"
                " GROUP BY device"
            )
        )
        rows = self._database.all(
            "SELECT device, count(DISTINCT (id, life)), sum(quarantined), sum(lost)"
            " FROM boots GROUP BY device"
        )
        return {
            device: Totals(boots, stored.get(device, 0), int(quarantined), int(lost))
            for device, boots, quarantined, lost in rows
        }


class HubQuarantine(Quarantine):
    """What was refused may be personal, so it stays on its gateway. Only the counts travel."""

    def __init__(self, database: HubDatabase) -> None:
        self._database = database

    def shown(self, device: bytes | None = None) -> Iterator[dict[str, Any]]:
        return iter(())

    def rejections(self) -> dict[str, int]:
        total: Counter[str] = Counter()
        for (counts,) in self._database.all("SELECT rejections FROM reports"):
            total.update(json.loads(counts))
        return dict(total)


class Handover(NamedTuple):
    gateway: int  # that gives the board up
    device: bytes
    receiver: int
    time_ms: int  # the board's enrolment on the receiver
    sealed: bytes


class Handovers:
    """Boards on their way from one gateway to another."""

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
