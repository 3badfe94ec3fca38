"""Devices, their boots, and what was refused of them."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple, Protocol

from ..oms.errors import GrainwireError, brief

FILE_LINK = "file"  # of a device that stands for imported readings
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
IMPORTED = b"file"  # starts the id of a boot that stands for an imported file, and is no restart


@dataclass(frozen=True)
class Device:
    id: bytes
    name: str
    link: str | None  # None for a plain device
    place: str | None = None
    pose: str | None = None
    pose_frame: str | None = None
    tags: tuple[str, ...] = ()
    enrolled_ms: int = 0
    revoked_ms: int | None = None

    @classmethod
    def of(cls, row: Sequence[Any]) -> "Device":
        """From its fields in order, with the tags as JSON."""
        return replace(cls(*row), tags=tuple(json.loads(row[6])))

    @property
    def plain(self) -> bool:
        return self.link is None

    @property
    def imported(self) -> bool:
        return self.link == FILE_LINK

    def record(self) -> str:
        """What the audit chain keeps of it."""
        return json.dumps(astuple(self)[1:])


def check_name(name: str, what: str = "device", longest: int = 64) -> None:
    """A name is part of MQTT topics and of a login, so it is kept plain."""
    if len(name) > longest or not _NAME.fullmatch(name):
        raise GrainwireError(
            f"{brief(name)} cannot name a {what}: use up to {longest} letters, digits, '.', '_'"
            " and '-', starting with a letter or a digit"
        )


@dataclass
class Boot:
    """How far the readings of one start of a device have come, and what dates them."""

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
    def adds_up(self) -> bool:
        counts = (self.stored, self.quarantined, self.lost, self.removed)
        return all(isinstance(count, int) for count in counts) and sum(counts) == self.next_seq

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


class Quarantined(NamedTuple):
    """An authentic reading that was refused, with the reason."""

    device: bytes
    boot: int
    seq: int
    uptime_ms: int
    time_ms: int | None
    clock: str | None
    code: str
    reason: str
    grain: bytes


class Devices(Protocol):
    def all(self) -> list[Device]:
        """By name. Those that were revoked too."""

    def homes(self) -> dict[bytes, tuple[str, str]]:
        """For each device of another gateway: its name in the fleet, and that gateway's."""

    def find(self, name: str) -> Device | None:
        return next((d for d in self.all() if d.name == name and d.revoked_ms is None), None)

    def named(self, name: str) -> Device:
        device = self.find(name)
        if device is None:
            raise GrainwireError(f"no enrolled device is named {brief(name)}")
        return device


class Boots(Protocol):
    def latest(self, device: bytes) -> Boot | None:
        """The boot that was heard from last."""

    def gaps(self, device: bytes, limit: int) -> list[Gap]:
        """Newest first."""

    def totals(self) -> dict[bytes, Totals]: ...


class Quarantine(Protocol):
    def shown(self, device: bytes | None = None) -> Iterator[dict[str, Any]]:
        """For people, oldest first."""

    def rejections(self) -> dict[str, int]:
        """How much was dropped as not authentic, by the reason."""
