"""What travels between a gateway and its hub, and whom it concerns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..oms.fields import standard_type
from ..oms.protection import policy_of
from ..oms.shape import shape_of
from ..oms.upgrade import parse_stamp, stamp_text
from .audit import AuditEntry
from .grains import Row, StoredState
from .readings.joined import is_joined, parts_of
from .readings.segment import Segment, Stored

CHANGES = ("supersede", "contradict", "state")
ERASURES = ("delete", "erase")  # unlike "expire", these reach the hub's copy too
EVERYONE = "*"
_GOAL_FIELDS = ("delegate_to", "assigned_agent", "subject")

# The first and last of some rows. A board that starts for each reading has very many boots, so a
# pass reads only the pages that have changed.
BootPage = tuple[int, int]


class Link(NamedTuple):
    entry: AuditEntry
    previous: bytes
    hash: bytes
    signature: bytes | None
    origin: bytes | None = None  # the hash of the entry that put the grain that it is about


class Sealed(NamedTuple):
    """A segment, as its seal covers it. One from the journal has no salt."""

    salt: bytes | None
    device: bytes
    sample: bytes
    stamp: str
    boot: int
    prefixes: bytes
    data: bytes


def sealed_form(salt: bytes | None, device: bytes, stored: Stored) -> Sealed:
    assert stored.stamp
    labels = (stored.shape.sample, stamp_text(stored.stamp), stored.boot)
    return Sealed(salt, device, *labels, stored.segment.prefixes, stored.segment.to_bytes())


def by_boot(sealed: Sealed) -> list[Sealed]:
    """A joined segment as one for each boot, which its seal does not cover. Any other as it is."""
    if not is_joined(sealed.data):
        return [sealed]
    segment = Segment.from_bytes(sealed.data, sealed.prefixes)
    whole = Stored(0, sealed.boot, shape_of(sealed.sample), parse_stamp(sealed.stamp), segment)
    return [sealed_form(sealed.salt, sealed.device, part) for part in parts_of(whole, sealed.data)]


class Put(NamedTuple):
    origin: bytes
    subject: str
    row: Row
    blob: bytes  # as it rests: a private grain is encrypted


class Trace(NamedTuple):
    """What finds a grain that is not private, even in a segment."""

    address: bytes
    time_ms: int
    device: str | None


class Erased(NamedTuple):
    origin: bytes
    subject: str
    kind: str
    trace: Trace | None


class JournalMark(NamedTuple):
    """A row of the journal. Its id is used again after each compaction, but not its digest."""

    id: int = 0
    digest: bytes = b""


@dataclass
class Batch:
    links: list[Link] = field(default_factory=list)
    segments: list[tuple[bytes | None, Sealed]] = field(default_factory=list)  # by seal's hash
    puts: list[Put] = field(default_factory=list)
    states: dict[bytes, StoredState | None] = field(default_factory=dict)  # None if it has gone
    erased: list[Erased] = field(default_factory=list)
    withdrawn: list[bytes] = field(default_factory=list)  # the origins of such grains
    gone: list[bytes] = field(default_factory=list)  # entries whose data left before it was sent
    keys: dict[str, bytes] = field(default_factory=dict)  # of the private grains among the puts
    journal: JournalMark | None = None  # set in the batch that reaches the end of the chain


def withdrawal_of(device: bytes, boot: str = "") -> str:
    """The subject of the entry that takes back a device's readings, or those of one boot."""
    return f"readings {device.hex()} {boot}".strip()


def addressee(fields: Mapping[str, Any], *, from_hub: bool = False) -> str | None:
    """A robot's name, a DID or `EVERYONE`. The hub's own workflows need name nobody."""
    kind = standard_type(fields["type"])
    if kind == "goal":
        named = next((fields[name] for name in _GOAL_FIELDS if fields.get(name)), None)
    elif kind == "workflow":
        named = fields.get("subject", EVERYONE if from_hub else None)
    elif kind == "fact" and policy_of(fields).get("mode") in ("locked", "delegated", "quorum"):
        named = fields.get("subject")
    else:
        return None
    return named if isinstance(named, str) else None


class Conflict(NamedTuple):
    address: str
    rivals: dict[str, list[str]]  # for each successor, the gateways that hold it to be that

    def __str__(self) -> str:
        rivals = (f"{new} on {', '.join(names)}" for new, names in self.rivals.items())
        return f"conflict: {self.address} is superseded by {' and by '.join(rivals)}"

    def as_fields(self) -> dict[str, Any]:
        rivals = [{"address": new, "gateways": names} for new, names in self.rivals.items()]
        return {"content_address": self.address, "successors": rivals}
