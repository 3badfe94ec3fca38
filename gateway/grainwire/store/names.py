"""Whose a grain is. It bears the name that its device had, and that may be another's by now."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from ..oms.fields import context_of
from ..oms.grain import Grain
from .damage import Skips
from .database import DamagedError
from .devices import Boots, Device, Devices, boot_id

_NEVER = 2**62


class Names:
    """The devices as they stand when it is made."""

    def __init__(self, devices: Iterable[Device], boots: Boots | None = None) -> None:
        self._bearers: dict[str, list[Device]] = defaultdict(list)
        self._renamed: dict[str, set[str]] = defaultdict(set)
        self._heard_ms = lru_cache(4096)(boots.last_heard_ms) if boots else None
        for device in devices:
            for name in device.names:
                self._bearers[name].append(device)
                if name != device.name:
                    self._renamed[device.name].add(name)

    def borne_by(self, name: str) -> set[str]:
        """The names that the grains of this device may bear."""
        return {name, *self._renamed.get(name, ())}

    def has_changed_hands(self, name: str) -> bool:
        return name in self._renamed or any(d.name != name for d in self._bearers.get(name, ()))

    def owner(self, name: str, time_ms: int, boot: str = "") -> Device | None:
        """Of several that have had the name: the one that had that boot, or had the name then."""
        bearers = self._bearers.get(name, [])
        if len(bearers) > 1 and boot and (heard_ms := self._heard_ms):
            bearers = [d for d in bearers if heard_ms(d.id, boot_id(boot)) is not None] or bearers
        if len(bearers) <= 1:
            return bearers[0] if bearers else None

        def borne_until(device: Device) -> int:
            ends = [one.until_ms for one in device.past if one.name == name]
            ends += [_NEVER] if device.name == name else []
            return min((end for end in ends if end > time_ms), default=_NEVER + 1)

        return min(bearers, key=borne_until)

    def present(self, name: str, time_ms: int, boot: str = "") -> str:
        owner = self.owner(name, time_ms, boot) if self.has_changed_hands(name) else None
        return owner.name if owner else name


class CurrentNames:
    """Gives `Names`, read again once a device has changed."""

    def __init__(self, devices: Devices, boots: Boots, skips: Skips) -> None:
        self._devices, self._boots, self._skips = devices, boots, skips
        self._known: tuple[int, Names] | None = None

    def __call__(self) -> Names:
        try:
            revision = self._devices.revision()
            if self._known is None or self._known[0] != revision:
                self._known = revision, Names(self._devices.all(), self._boots)
        except DamagedError:
            self._skips.add("the devices' former names")
            return Names(())
        return self._known[1]


def boot_of(grain: Grain) -> str:
    """The label of the boot in which a reading was taken, or nothing."""
    return str(context_of(grain.fields).get("gw:boot", ""))
