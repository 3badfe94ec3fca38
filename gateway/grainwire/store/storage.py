"""A store as the rest of the gateway sees it, whether it is a data folder or a fleet's hub."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from .audit import Audit, Seal
from .content import Content
from .database import Database
from .devices import Boots, Devices, Quarantine
from .erasure import Erasure, Shredder
from .grains import Grains
from .guard import Guard
from .keys import Signer
from .memory.index import MemoryIndex
from .names import CurrentNames
from .queries import Queries
from .readings.corrections import Correction
from .readings.lens import CorrectedFeed, CorrectedSource, Lens
from .readings.merging import Readings, Segments
from .readings.series import Feed, Series, StoredSource
from .replication import Conflict
from .settings import Settings
from .vault import Vault
from .writing import Writing

_Self = TypeVar("_Self", bound="Storage")


class Storage(ABC):
    """One thread's view of a store.

    A database sets the parts named here, most of which are Protocols. The rules are then built on
    them, and are the same for every database.
    """

    path: Path | None  # a hub has no folder
    database: Database
    keys: Signer
    vault: Vault
    audit: Audit
    settings: Settings
    devices: Devices
    boots: Boots
    names: CurrentNames
    quarantine: Quarantine
    segments: Segments
    grains: Grains
    content: Content

    def __init__(self, source: StoredSource, shredder: Shredder) -> None:
        database = self.database
        self.source = source
        self._lens: tuple[object, Lens] | None = None
        self.raw_series = Series(source)
        self.series = Series(CorrectedSource(source, self.lens))
        self.readings = Readings(database, self.segments)
        self.queries = Queries(database, self.grains, self.readings, self.names)
        self.guard = guard = Guard(self.grains, self.readings, self.settings)
        self.erasure = Erasure(guard, self.vault, shredder, self.segments, self.readings)
        self.writing = Writing(database, self.audit, self.vault, self.segments, guard, self.erasure)

    def lens(self) -> Lens:
        """Kept until a device or a correction changes, since it remembers what it has looked up."""
        with self.database.snapshot():
            mark = (self.names(), self.corrections_mark())
            if self._lens is None or self._lens[0] != mark:
                self._lens = mark, Lens(self.source, self.devices, self.names, self.corrections())
        return self._lens[1]

    def feed(self) -> Feed:
        return CorrectedFeed(self.raw_feed(), self.lens)

    @abstractmethod
    def raw_feed(self) -> Feed: ...

    @abstractmethod
    def corrections(self) -> list[Correction]:
        """Those in force, oldest first, each with its device's present name."""

    @abstractmethod
    def corrections_mark(self) -> object:
        """Something cheap that changes when they do."""

    @abstractmethod
    def memory_index(self) -> MemoryIndex: ...

    @abstractmethod
    def seal_of(self, address: str) -> Seal | None:
        """Checked afresh. None for a reading that is committed but not yet sealed."""

    @abstractmethod
    def faults(self, checked: Callable[[int], None], did: str | None = None) -> Iterator[str]:
        """Everything that is wrong. `checked` is told of each batch of readings.

        `did` is the gateway that must have signed, and on a hub the only one that is checked.
        """

    @abstractmethod
    def conflicts(self) -> list[Conflict]:
        """A hub's, or those that concerned a gateway at its last pass."""

    @abstractmethod
    def replication(self) -> dict[str, Any]:
        """How far a gateway has synced, or a hub's `gateways` have."""

    @abstractmethod
    def is_ours(self, did: str) -> bool:
        """Whether what this gateway measured counts here. On a hub, every gateway's does."""

    def close(self) -> None:
        self.database.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
