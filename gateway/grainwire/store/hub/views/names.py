"""Telling devices apart. Where two gateways each have a `boiler`, one is `boiler@north`.

A board that has moved is still one device, at its latest gateway.
"""

from collections import defaultdict
from dataclasses import replace

from ...filter import Filter
from ..connection import HubDatabase
from ..grain_rows import indexable

AT = "@"  # no device or gateway has it in its name


def bare(name: str) -> str:
    return name.partition(AT)[0]


def without_gateway(wanted: Filter) -> Filter:
    """What a grain itself can be compared with."""
    if wanted.device and AT in wanted.device:
        return replace(wanted, device=bare(wanted.device) or None)
    return wanted


def gateway_names(database: HubDatabase) -> dict[int, str]:
    return dict(database.all("SELECT id, name FROM gateways"))


class DeviceNames:
    """Of the whole fleet, or of the devices that `only` may mean."""

    def __init__(self, database: HubDatabase, only: str | None = None) -> None:
        self._database = database
        rows = database.all(
            "SELECT d.id, d.name, d.gateway, g.name FROM devices d"
            " JOIN gateways g ON g.id = d.gateway WHERE $1::text IS NULL OR d.name = $1"
            " ORDER BY revoked_ms NULLS LAST, enrolled_ms",
            (only and indexable(bare(only)),),
        )
        homes = {device: home for device, _, _, home in rows}
        rivals = defaultdict(set)
        for device, name, *_ in rows:
            rivals[name].add(homes[device])
        self._shared = {name for name, at in rivals.items() if len(at) > 1}
        self._full = {(device, name): f"{name}{AT}{homes[device]}" for device, name, *_ in rows}
        self._held = {
            (name, gateway): self._full[device, name] for device, name, gateway, _ in rows
        }

    def of(self, device: bytes, name: str) -> str:
        return self._full[device, name] if name in self._shared else name

    def at(self, gateway: int, name: str) -> str:
        """The device that a gateway's whole grains mean by a name."""
        if name not in self._shared:
            return name
        if (name, gateway) not in self._held:
            self._held[name, gateway] = f"{name}{AT}{gateway_names(self._database)[gateway]}"
        return self._held[name, gateway]

    def devices(self, full: str) -> list[bytes]:
        return [device for (device, _), name in self._full.items() if name == full]

    def gateways(self, full: str) -> list[int]:
        """Those whose whole grains mean this device by its bare name."""
        name, _, home = full.partition(AT)
        return [
            number
            for number, gateway in gateway_names(self._database).items()
            if self._held.get((name, number), f"{name}{AT}{gateway}") == f"{name}{AT}{home}"
        ]
