"""A consistent copy of the database, and the way back. Keys are no part of it."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from ..oms.errors import GrainwireError
from .database import Database, StoreError
from .files import replacing, sync_folder
from .folder import DataFolder, locate
from .verify import faults


def back_up(folder: DataFolder, path: Path) -> None:
    if path.exists():
        raise GrainwireError(f"{path} exists: name a new file")
    with replacing(path) as partial:
        _copy(folder.database.path, str(partial))


def restore(data: Path, path: Path) -> None:
    """Check a copy of the backup, then put it in place. No gateway may be running."""
    with path.open("rb") as file:
        if file.read(15) != b"SQLite format 3":
            raise GrainwireError(f"{path} is not a backup")
    target = locate(data)[0]
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".restore-") as scratch:
        partial = Path(scratch, "copy")
        partial.touch(0o600)
        shutil.copyfile(path, partial)
        try:
            _prepare(data, partial)
        except GrainwireError as error:
            reason = str(error).replace(str(partial), "it")
            raise GrainwireError(f"{path} was not restored: {reason}") from None
        _check_unused(target)
        for ending in ("-wal", "-shm"):  # the old store may be too damaged to open
            target.with_name(target.name + ending).unlink(missing_ok=True)
        os.replace(partial, target)
    sync_folder(target.absolute().parent)


def _prepare(data: Path, path: Path) -> None:
    with DataFolder(data, database=Database(str(path), 30)) as copy:
        for fault in faults(copy, lambda _count: None):
            raise GrainwireError(fault)
        with copy.writing.transaction():
            copy.audit.append("restore", "")
            copy.erasure.forget_erased()


def _check_unused(path: Path) -> None:
    """A program that kept the old file open would write where nobody reads."""
    try:
        with closing(sqlite3.connect(path, 0)) as connection:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if "locked" in str(error):
            raise StoreError(f"{path} is in use: close the programs that have it open") from None


def _copy(source: str, target: str) -> None:
    try:
        with (
            closing(sqlite3.connect(source)) as reader,
            closing(sqlite3.connect(target, 30)) as writer,
        ):
            reader.backup(writer)  # in one step, so from one snapshot
    except sqlite3.Error as error:
        raise StoreError(f"cannot copy {source}: {error}") from error
