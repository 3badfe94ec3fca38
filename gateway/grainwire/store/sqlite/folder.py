"""The data folder: one database, and the keys beside it."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..audit import Seal
from ..content import FileContent
from ..keys import Keys
from ..memory.index import MemoryIndex
from ..readings.series import Feed
from ..replication import Conflict
from ..settings import Settings
from ..storage import Storage
from ..vault import FileVault
from . import verify
from .addresses import Addresses
from .audit import LocalAudit
from .boards import LocalBoards
from .connection import LocalDatabase
from .devices import LocalBoots, LocalDevices, LocalQuarantine
from .erasure import LocalShredder
from .feed import LocalFeed
from .grains import LocalGrains
from .memory.writer import LocalWriter
from .migrations import open_database
from .readings import LocalSegments
from .replica import Outbox, Replica
from .retention import Expiry
from .series import LocalSource

DATABASE_NAME = "grainwire.db"
GATEWAY_LOCK = "gateway.lock"
_FILE_ENDINGS = (".db", ".sqlite", ".sqlite3")


def locate(path: Path) -> tuple[Path, Path]:
    """The database and the keys of a data folder, or of a store that is one file."""
    if path.is_dir() or not (path.exists() or path.suffix in _FILE_ENDINGS):
        return path / DATABASE_NAME, path / "keys"
    return path, path.with_name("keys" if path.name == DATABASE_NAME else f"{path.name}.keys")


class DataFolder(Storage):
    """A gateway's own store. Its parts also do what only a gateway does, such as ingest."""

    path: Path
    database: LocalDatabase
    keys: Keys
    vault: FileVault
    audit: LocalAudit
    devices: LocalDevices
    boots: LocalBoots
    quarantine: LocalQuarantine
    segments: LocalSegments
    grains: LocalGrains
    content: FileContent

    def __init__(self, path: Path, *, busy_s: float = 30, file: str | None = None) -> None:
        """`file` is another database, such as a backup, to open with this folder's keys."""
        self.path = path
        own, keys = locate(path)
        if file is None:
            own.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not own.exists():  # closing it again would drop SQLite's locks
                os.close(os.open(own, os.O_CREAT, 0o600))
        self.database = database = open_database(file or str(own), busy_s, keep_copy=not file)
        self.keys = Keys(keys)
        self.vault = FileVault(self.keys)
        self.audit = audit = LocalAudit(database, self.keys)
        self.settings = Settings(database, audit)
        self.devices = LocalDevices(database, self.keys, audit)
        self.boots = LocalBoots(database)
        self.boards = LocalBoards(database)
        self.quarantine = LocalQuarantine(database)
        self.segments = LocalSegments(database, Addresses(database), audit)
        self.grains = grains = LocalGrains(database, audit, self.vault)
        self.content = FileContent(self.own_folder("content"), database, grains)
        super().__init__(
            LocalSource(database, self.segments, grains),
            LocalShredder(database, grains, self.quarantine, self.content),
        )
        self.expiry = Expiry(database, self.segments)
        self.replica = Replica(database)
        self.outbox = Outbox(database, grains, self.vault)
        self.memory_writer = LocalWriter(database, grains, self.writing)
        if file is None:
            keys.mkdir(mode=0o700, exist_ok=True)
            self.memory_writer.recover()

    def own_folder(self, name: str) -> Path:
        """Beside the keys. For a store that is one file, it bears that file's name too."""
        return self.keys.folder.with_name(self.keys.folder.name.removesuffix("keys") + name)

    def feed(self) -> Feed:
        return LocalFeed(self.database, self.segments, self.grains)

    def memory_index(self) -> MemoryIndex:
        from .memory.index import LocalMemory  # it brings numpy

        return LocalMemory(self.database, self.memory_writer)

    def seal_of(self, address: str) -> Seal | None:
        digest = bytes.fromhex(address)
        return self.grains.seal_of(digest) or self.segments.seal_of(digest)

    def faults(self, checked: Callable[[int], None], did: str | None = None) -> Iterator[str]:
        return verify.faults(self, checked, did)

    def conflicts(self) -> list[Conflict]:
        return self.replica.conflicts()

    def replication(self) -> dict[str, Any]:
        return self.replica.summary()

    def is_ours(self, did: str) -> bool:
        return did == self.keys.gateway_did
