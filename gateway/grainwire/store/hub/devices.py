"""The fleet's devices and boots. A board that has moved is one device, on its latest gateway."""

import json
from collections import Counter
from collections.abc import Iterator

from ...oms.did import Documents
from ..boots import Boot, Boots, Gap, Totals
from ..devices import Device, Devices
from ..quarantine import Held, Quarantine
from ..settings import Settings
from .catalogue import BOOT, DEVICE
from .connection import HubDatabase

_CURRENT = "ORDER BY d.id, revoked_ms DESC NULLS FIRST, enrolled_ms DESC"
# Of a boot that two gateways have heard, the later word.
_BOOTS = (
    "SELECT DISTINCT ON (device, id, life) * FROM boots"
    " ORDER BY device, id, life, next_seq DESC, seen_ms DESC NULLS LAST"
)


class HubDevices(Devices):
    def __init__(self, database: HubDatabase) -> None:
        self._database = database

    def all(self) -> list[Device]:
        return sorted(
            (device for device, _ in self.placed()), key=lambda d: (d.name, d.enrolled_ms)
        )

    def placed(self) -> list[tuple[Device, str]]:
        """Each with the name of its gateway."""
        rows = self._database.all(
            f"SELECT DISTINCT ON (d.id) g.name, d.{', d.'.join(DEVICE)}"
            f" FROM devices d JOIN gateways g ON g.id = d.gateway {_CURRENT}"
        )
        return [(Device(*r[1:7], tuple(json.loads(r[7])), *r[8:]), r[0]) for r in rows]  # type: ignore[call-arg]


class HubBoots(Boots):
    def __init__(self, database: HubDatabase) -> None:
        self._database = database

    def all(self) -> list[Boot]:
        return self._boots(f"({_BOOTS}) b")

    def latest(self, device: bytes) -> Boot | None:
        found = self._boots(
            "boots WHERE device = $1 ORDER BY seen_ms DESC NULLS LAST LIMIT 1", device
        )
        return found[0] if found else None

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

    def _boots(self, source: str, *values: object) -> list[Boot]:
        rows = self._database.all(f"SELECT {', '.join(BOOT)} FROM {source}", values)
        return [Boot(0, **dict(zip(BOOT, row, strict=True))) for row in rows]


class HubQuarantine(Quarantine):
    """What was refused may be personal, so it stays on its gateway. Only the counts travel."""

    def entries(self, device: bytes | None = None) -> Iterator[tuple[int, Held]]:
        return iter(())

    def drop_containing(self, data: bytes) -> None:
        pass

    def rejections(self) -> dict[str, int]:
        total: Counter[str] = Counter()
        for (counts,) in self._database.all("SELECT rejections FROM reports"):
            total.update(json.loads(counts))
        return dict(total)


class HubSettings(Settings):
    def documents(self) -> Documents:
        """The hub's own, and any on which all the gateways that have it agree."""
        sql = "SELECT DISTINCT documents FROM reports WHERE documents <> '{}'"
        given = [json.loads(text) for (text,) in self._database.all(sql)]
        agreed = {
            did: document
            for documents in given
            for did, document in documents.items()
            if all(others.get(did, document) == document for others in given)
        }
        return agreed | dict(super().documents())
