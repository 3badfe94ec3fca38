"""The data folder: one database, and the keys beside it."""

import os
from pathlib import Path
from types import TracebackType

from .addresses import Addresses
from .audit import Audit
from .boots import Boots
from .content import Content
from .database import Database
from .devices import Devices
from .erasure import Erasure
from .finding import Finding
from .grains import Grains
from .guard import Guard
from .keys import Keys
from .lookup import Lookup
from .memory.journal import Journal
from .quarantine import Quarantine
from .readings import Readings
from .removal import Removal
from .seals import Seals
from .series.feed import Feed
from .series.reader import Series
from .series.source import LocalSource
from .settings import Settings
from .vault import Vault
from .writing import Writing

DATABASE_NAME = "grainwire.db"
GATEWAY_LOCK = "gateway.lock"
_FILE_ENDINGS = (".db", ".sqlite", ".sqlite3")


def locate(path: Path) -> tuple[Path, Path]:
    """The database and the keys of a data folder, or of a store that is one file."""
    if path.is_dir() or not (path.exists() or path.suffix in _FILE_ENDINGS):
        return path / DATABASE_NAME, path / "keys"
    return path, path.with_name("keys" if path.name == DATABASE_NAME else f"{path.name}.keys")


class DataFolder:
    """One thread's view of the store."""

    is_hub = False

    def __init__(self, path: Path, *, busy_s: float = 30, database: Database | None = None) -> None:
        self.path = path
        file, keys = locate(path)
        is_own = database is None
        if database is None:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not file.exists():  # closing it again would drop SQLite's locks
                os.close(os.open(file, os.O_CREAT, 0o600))
            database = Database(str(file), busy_s)
            keys.mkdir(mode=0o700, exist_ok=True)
        self.database = database
        self.keys = Keys(keys)
        self.vault = Vault(self.keys)
        self.audit = Audit(database, self.keys)
        self.settings = Settings(database, self.audit)
        self.devices = Devices(database, self.keys, self.audit)
        self.boots = Boots(database)
        self.addresses = Addresses(database)
        self.readings = Readings(database, self.addresses, self.audit)
        self.lookup = Lookup(database, self.readings, self.addresses)
        self.quarantine = Quarantine(database)
        self.grains = Grains(database, self.audit, self.vault)
        self.content = Content(self)
        self.guard = Guard(self.grains, self.lookup, self.settings)
        self.finding = Finding(self)
        self.writing = Writing(self)
        self.erasure = Erasure(self)
        self.removal = Removal(self)
        self.seals = Seals(self)
        self.series = Series(LocalSource(self))
        if is_own:
            Journal(self).recover()

    def feed(self) -> Feed:
        return Feed(self)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> "DataFolder":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()
