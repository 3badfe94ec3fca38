"""What a gateway hands to its hub in one transaction: a stretch of its chain, with the data."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..audit import Entry
from ..grains import Row

CHANGES = ("supersede", "contradict", "state")
ERASURES = ("delete", "erase")  # unlike "expire", these reach the hub's copy too


class Link(NamedTuple):
    entry: Entry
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


class StoredState(NamedTuple):
    state: bytes | None = None
    successor: bytes | None = None
    ended_ms: int | None = None
    is_source: int = 0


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
    gone: list[bytes] = field(default_factory=list)  # entries whose data left before it was sent
    keys: dict[str, bytes] = field(default_factory=dict)  # of the private grains among the puts
    journal: JournalMark | None = None  # set in the batch that reaches the end of the chain
