"""A consistent copy of the database, and the way back. Keys are no part of it."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from ..oms.errors import GrainwireError
from . import content_backup
from .database import Database, StoreError
from .files import replacing, sync_folder
from .folder import DataFolder, locate
from .grains import Row
from .verify import faults
from .wall_clock import now_ms


def back_up(folder: DataFolder, path: Path) -> None:
    if path.exists():
        raise GrainwireError(f"{path} exists: name a new file")
    with replacing(path) as partial:
        _copy(folder.database.path, str(partial))
        with DataFolder(folder.path, database=Database(str(partial), 30)) as copy:
            content_backup.pack(copy)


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
        content_backup.unpack(copy)
        for fault in faults(copy, lambda _count: None):
            raise GrainwireError(fault)
        with copy.writing.transaction():
            copy.audit.append("restore", "")
            copy.erasure.forget_erased()
            for versions in _rules_of(data):
                _carry_over(copy, versions)


def _rules_of(data: Path) -> list[list[Row]]:
    """Of the store that is about to be replaced, if it can still be read."""
    file = locate(data)[0]
    if not file.exists():
        return []
    try:
        with DataFolder(data, database=Database(str(file), 1)) as old:
            return [old.guard.lineage(rule) for rule in old.guard.rules(now_ms())]
    except (GrainwireError, ValueError, KeyError, TypeError):
        return []


def _carry_over(folder: DataFolder, versions: list[Row]) -> None:
    """Going back to an older backup must not be a way to be rid of a rule."""
    for version in versions:
        if not folder.grains.find(version.grain.address):
            folder.grains.insert(version.grain, version.key_id, version.stored_ms)
        row = folder.writing.row(version.grain.address)
        if row.state != version.state:
            folder.grains.change(row, "state", **version.state._asdict())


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
