"""The data folder: one database, and the keys beside it."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ..audit import Seal
from ..content import FileContent
from ..database import DamagedError
from ..keys import Keys
from ..memory.index import MemoryIndex
from ..names import CurrentNames
from ..readings.corrections import Correction
from ..readings.series import Feed
from ..replication import Conflict
from ..settings import Settings
from ..storage import Storage
from ..vault import FileVault
from . import verify, witness
from .addresses import Addresses
from .audit import LocalAudit, is_signed_by
from .boards import LocalBoards
from .connection import LocalDatabase
from .devices import LocalBoots, LocalDevices, LocalQuarantine
from .erasure import LocalShredder
from .feed import LocalFeed
from .grains import LocalGrains
from .imports import LocalImports
from .memory.writer import LocalWriter
from .migrations import open_database
from .readings import LocalSegments
from .replica import Outbox, Replica
from .reserve import Reserve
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


def beside(keys: Path, name: str) -> Path:
    """For a store that is one file, it bears that file's name too."""
    return keys.with_name(keys.name.removesuffix("keys") + name)


def _check_present(database: Path, keys: Path) -> None:
    """An empty store must not take the place of a lost one.

    But to delete a store that is one file is the usual way to begin it anew.
    """
    if not (keys / "gateway.json").exists():
        return
    if database.exists() and database.stat().st_size:
        return
    if database.name != DATABASE_NAME and not database.exists():
        (keys / witness.NAME).unlink(missing_ok=True)
        return
    raise DamagedError(
        f"{database} is {'empty' if database.exists() else 'missing'}, but its keys are there:"
        " `grainwire restore` a backup, or begin anew with `grainwire repair`"
    )


class DataFolder(Storage):
    """A gateway's own store. Its parts also do what only a gateway does, such as ingest."""

    path: Path
    database: LocalDatabase
    reserve: Reserve | None  # None for a copy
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
        self.reserve = None
        if file is None:
            _check_present(own, keys)
            own.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not own.exists():  # closing it again would drop SQLite's locks
                os.close(os.open(own, os.O_CREAT, 0o600))
            self.reserve = Reserve(own.parent, as_file=own.name == DATABASE_NAME)
            self.reserve.make_way()
        database = open_database(file or str(own), busy_s, self.reserve, keep_copy=not file)
        self.database = database
        self.keys = Keys(keys, partial(is_signed_by, database))
        self.vault = FileVault(self.keys, lambda: self.grains.keys_in_use())
        self.audit = audit = LocalAudit(database, self.keys)
        self.settings = Settings(database, audit)
        self.devices = LocalDevices(database, self.keys, audit)
        self.boots = LocalBoots(database)
        self.names = CurrentNames(self.devices, self.boots, database.skips)
        self.boards = LocalBoards(database)
        self.imports = LocalImports(database)
        self.quarantine = LocalQuarantine(database)
        self.segments = LocalSegments(database, Addresses(database), audit)
        self.grains = grains = LocalGrains(database, audit, self.vault)
        self.content = FileContent(self.own_folder("content"), database, grains)
        super().__init__(
            LocalSource(database, self.segments, grains, self.names),
            LocalShredder(database, grains, self.quarantine, self.content),
        )
        self.expiry = Expiry(database, self.segments, self)
        self.replica = Replica(database)
        self.outbox = Outbox(database, self.segments.journal, grains, self.vault, self.keys)
        self.memory_writer = LocalWriter(database, grains, self.writing)
        if file is None:
            keys.mkdir(mode=0o700, exist_ok=True)
            self.memory_writer.recover()

    def close(self) -> None:
        if self.reserve and self.audit.has_grown:
            self.audit.has_grown = False
            witness.note(self.database, self.keys)
        super().close()
        if self.reserve:
            with suppress(OSError):  # its folder may be gone
                self.reserve.hold()

    def own_folder(self, name: str) -> Path:
        return beside(self.keys.folder, name)

    def raw_feed(self) -> Feed:
        return LocalFeed(self.database, self.segments, self.grains)

    def corrections(self) -> list[Correction]:
        """One that came in another gateway's export is for the readings that came with it."""
        said = list(filter(None, (Correction.of(row.grain) for row in self.grains.corrections())))
        devices = self.devices.all() if said else []
        names = {device.id.hex(): device.name for device in devices}
        own = {device.name for device in devices if not device.is_copy}
        found = []
        for one in said:
            assert one.grain
            if one.device in names:
                found.append(one._replace(device=names[one.device]))
            elif self.is_ours(one.grain.fields.get("author_did", "")):
                found += [] if one.device else [one]
            elif one.device and (name := one.named_device) not in own:
                found.append(one._replace(device=name))
        return found

    def corrections_mark(self) -> object:
        return self.grains.corrections_mark()

    def memory_index(self) -> MemoryIndex:
        from .memory.index import LocalMemory  # it brings numpy

        return LocalMemory(self.database, self.memory_writer)

    def seal_of(self, address: str) -> Seal | None:
        digest = bytes.fromhex(address)
        return self.grains.seal_of(digest) or self.segments.seal_of(digest)

    def faults(
        self, checked: Callable[[int], None], did: str | None = None, *, alone: bool = False
    ) -> Iterator[str]:
        """`alone` leaves out all that lies beside the database, as for a copy of it."""
        yield from verify.faults(self, checked, did, None if alone else witness.read(self.keys))
        yield from () if alone else filter(None, self.content.checks())

    def first_fault(self, did: str | None = None, *, alone: bool = False) -> str | None:
        return next(self.faults(lambda _count: None, did, alone=alone), None)

    def conflicts(self) -> list[Conflict]:
        return self.replica.conflicts()

    def replication(self) -> dict[str, Any]:
        return self.replica.summary()

    def is_ours(self, did: str) -> bool:
        return did == self.keys.gateway_did
