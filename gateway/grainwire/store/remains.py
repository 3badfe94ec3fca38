"""What a repair can draw on: the damaged file itself, a backup, or the hub."""

from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol

from .audit import AuditEntry
from .grains import StoredState
from .replication import Sealed


class KeptEntry(NamedTuple):
    entry: AuditEntry
    hash: bytes
    signature: bytes | None


class KeptSegment(NamedTuple):
    id: int | None  # None if it was not sealed
    forms: list[Sealed]  # one for each copy of its shape and stamp, where those differ


class KeptGrain(NamedTuple):
    id: int
    address: bytes
    time_ms: int
    stored_ms: int
    key_id: str | None
    type: str
    blob: bytes
    state: StoredState


class Remains(Protocol):
    """Nothing that it gives has been checked."""

    def entries(self) -> Iterator[KeptEntry]: ...

    def segments(self, seals: Collection[bytes]) -> Iterator[KeptSegment]:
        """At least those that these entries of the chain sealed, and those not sealed yet."""

    def grains(self, puts: Collection[bytes]) -> Iterator[KeptGrain]:
        """At least those that these entries of the chain put."""
