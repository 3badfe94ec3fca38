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
from .queries import Queries
from .readings.merging import Readings, Segments
from .readings.series import Feed, Series, Source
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
    quarantine: Quarantine
    segments: Segments
    grains: Grains
    content: Content

    def __init__(self, source: Source, shredder: Shredder) -> None:
        database = self.database
        self.series = Series(source)
        self.readings = Readings(database, self.segments)
        self.queries = Queries(database, self.grains, self.readings)
        self.guard = guard = Guard(self.grains, self.readings, self.settings)
        self.erasure = Erasure(guard, self.vault, shredder, self.segments, self.readings)
        self.writing = Writing(database, self.audit, self.vault, self.segments, guard, self.erasure)

    @abstractmethod
    def feed(self) -> Feed: ...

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
