"""Devices, their boots, and what was refused of them."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields, replace
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

from ..oms.errors import GrainwireError, NotFoundError, brief, nearest

FILE_LINK = "file"  # of a device that stands for imported readings
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
IMPORTED = b"file"  # starts the id of a boot that stands for an imported file, and is no restart
COPIED = b"exported"  # starts the id of a device that stands for one in an imported export
COLUMNS = (
    *("id", "name", "link", "place", "pose", "pose_frame", "tags", "enrolled_ms", "revoked_ms"),
    "history",
)
_PLACINGS_KEPT = 100  # each entry of the audit chain has them all


class Placing(NamedTuple):
    """What the operator said of a device."""

    place: str | None
    pose: str | None
    pose_frame: str | None
    tags: tuple[str, ...]


class Earlier(NamedTuple):
    """How a device was named and placed, up to some time."""

    until_ms: int
    name: str
    placing: Placing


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
    call_sign: str = ""  # in its topics and its login. The board has it, so it never changes
    past: tuple[Earlier, ...] = ()  # oldest first
    removed: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "call_sign", self.call_sign or self.name)

    @classmethod
    def of(cls, row: Sequence[Any]) -> "Device":
        """From `COLUMNS`."""
        history = json.loads(row[9] or "{}")
        history["past"] = tuple(
            Earlier(until_ms, name, Placing(place, pose, frame, tuple(tags)))
            for until_ms, name, (place, pose, frame, tags) in history.get("past", ())
        )
        return replace(cls(*row[:9]), tags=tuple(json.loads(row[6])), **history)

    @classmethod
    def recorded(cls, device_id: bytes, record: str) -> "Device":
        *start, tags, enrolled_ms, revoked_ms, history = [*json.loads(record), None][:9]
        return cls.of([device_id, *start, json.dumps(tags), enrolled_ms, revoked_ms, history])

    @property
    def plain(self) -> bool:
        return self.link is None

    @property
    def imported(self) -> bool:
        return self.link == FILE_LINK

    @property
    def is_copy(self) -> bool:
        return self.id.startswith(COPIED)

    @property
    def placing(self) -> Placing:
        return Placing(self.place, self.pose, self.pose_frame, self.tags)

    @property
    def names(self) -> set[str]:
        """All that its grains may bear."""
        return {self.name, *(earlier.name for earlier in self.past)}

    @property
    def history(self) -> str | None:
        """None until it has one, so its record is then as the first release wrote it."""
        if self.past or self.removed or self.call_sign != self.name:
            return json.dumps(
                {"call_sign": self.call_sign, "past": self.past, "removed": self.removed}
            )
        return None

    def placing_at(self, time_ms: int) -> Placing:
        return next((one.placing for one in self.past if time_ms < one.until_ms), self.placing)

    def after(self, before: "Device", now_ms: int) -> "Device":
        """With what it was until now in its past, if its name or placing has changed."""
        if (self.name, self.placing) == (before.name, before.placing):
            return self
        past = [*before.past, Earlier(now_ms, before.name, before.placing)]
        last_named = {one.name: one for one in past}
        kept = [one for one in past[:-_PLACINGS_KEPT] if last_named[one.name] is one]
        return replace(self, past=(*kept, *past[-_PLACINGS_KEPT:]))

    def row(self) -> tuple[Any, ...]:
        times = (self.enrolled_ms, self.revoked_ms)
        return (*astuple(self)[:6], json.dumps(self.tags), *times, self.history)

    def record(self) -> str:
        """What the audit chain keeps of it."""
        return json.dumps([*astuple(self)[1:9], *filter(None, [self.history])])


def past_setting(device: Device) -> str:
    """The name of the setting in which ingest remembers the messages of another maker's device."""
    return f"foreign {device.id.hex()}"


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


BootValues = tuple[Any, ...]  # its fields, which are cheaper to keep and compare than a copy
BOOT_FIELDS = [field.name for field in fields(Boot)]
boot_values: Callable[[Boot], BootValues] = attrgetter(*BOOT_FIELDS)


def boot_id(label: str) -> bytes:
    """Empty for a text that is no boot's label."""
    try:
        return bytes.fromhex(label.partition("-")[0])
    except ValueError:
        return b""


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
    def ever(self) -> list[Device]:
        """By name. With those that were revoked, and what is left of those that were removed."""

    def revision(self) -> int:
        """Changes whenever a device does."""

    def homes(self) -> dict[bytes, tuple[str, str]]:
        """For each device of another gateway: its name in the fleet, and that gateway's."""

    def all(self) -> list[Device]:
        return [device for device in self.ever() if not device.removed]

    def find(self, name: str) -> Device | None:
        return next((d for d in self.all() if d.name == name and d.revoked_ms is None), None)

    def named(self, name: str) -> Device:
        device = self.find(name)
        if device is None:
            enrolled = [one for one in self.all() if one.revoked_ms is None]
            raise GrainwireError(f"no enrolled {_unknown(name, enrolled)}")
        return device

    def bearing(self, name: str) -> list[Device]:
        """A name stands for its board, for any earlier ones, and for its imported history."""
        if not (found := [device for device in self.all() if device.name == name]):
            raise NotFoundError(f"no {_unknown(name, self.all())}")
        return found


def _unknown(name: str, devices: list[Device]) -> str:
    renamed = next((one for one in devices if name in one.names), None)
    hint = f"; it is {renamed.name} now" if renamed else nearest(name, (d.name for d in devices))
    return f"device is named {brief(name)}{hint}"


class Boots(Protocol):
    def latest(self, device: bytes) -> Boot | None:
        """The boot that was heard from last."""

    def last_heard_ms(self, device: bytes, boot_id: bytes) -> int | None:
        """None if the device has had no such boot, and 0 if it was never heard, as a file's."""

    def gaps(self, device: bytes, limit: int) -> list[Gap]:
        """Newest first."""

    def totals(self) -> dict[bytes, Totals]: ...


class Quarantine(Protocol):
    def shown(self, device: bytes | None = None) -> Iterator[dict[str, Any]]:
        """For people, oldest first."""

    def rejections(self) -> dict[str, int]:
        """How much was dropped as not authentic, by the reason."""
