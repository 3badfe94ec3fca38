"""The data folder: one database, and the keys beside it."""

import os
from pathlib import Path
from types import TracebackType

from ..oms.errors import GrainwireError
from .addresses import Addresses
from .boots import Boots
from .database import Database
from .devices import Devices
from .keys import Keys
from .lookup import Lookup
from .quarantine import Quarantine
from .readings import Readings

DATABASE_NAME = "grainwire.db"


class DataFolder:
    """One thread's view of the store."""

    def __init__(self, path: Path, *, busy_s: float = 30, database: Database | None = None) -> None:
        self.path = path
        if path.exists() and not path.is_dir():
            raise GrainwireError(f"{path} is a file, not a data folder")
        if database is None:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (path / "keys").mkdir(mode=0o700, exist_ok=True)
            if not (path / DATABASE_NAME).exists():  # closing it again would drop SQLite's locks
                os.close(os.open(path / DATABASE_NAME, os.O_CREAT, 0o600))
            database = Database(str(path / DATABASE_NAME), busy_s)
        self.database = database
        self.keys = Keys(path / "keys")
        self.devices = Devices(database, self.keys)
        self.boots = Boots(database)
        self.addresses = Addresses(database)
        self.readings = Readings(database, self.addresses)
        self.lookup = Lookup(database, self.readings, self.addresses)
        self.quarantine = Quarantine(database)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> "DataFolder":
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()
