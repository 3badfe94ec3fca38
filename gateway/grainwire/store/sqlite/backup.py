"""A consistent copy of the database, and the way back. Keys are no part of it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from ...oms.errors import GrainwireError, NotFoundError
from ...times import now_ms
from ..content import chunks
from ..database import StoreError
from ..files import replacing, sync_folder
from ..grains import Row
from .connection import LocalDatabase
from .folder import DataFolder, locate

_TABLE = "backup_content"
_COLUMNS = "digest TEXT, key_id TEXT, part INTEGER, data BLOB, UNIQUE (digest, key_id, part)"


def back_up(folder: DataFolder, path: Path) -> None:
    if path.exists():
        raise GrainwireError(f"{path} exists: name a new file")
    with replacing(path) as partial:
        folder.database.copy_to(partial)
        with DataFolder(folder.path, file=str(partial)) as copy:
            _pack_content(copy)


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
    with DataFolder(data, file=str(path)) as copy:
        _unpack_content(copy)
        for fault in copy.faults(lambda _count: None):
            raise GrainwireError(fault)
        with copy.writing.transaction():
            copy.audit.append("restore", "")
            for row_id in copy.grains.without_key():
                copy.erasure.remove(row_id, "erase")
            for versions in _rules_of(data):
                _carry_over(copy, versions)


def _rules_of(data: Path) -> list[list[Row]]:
    """Of the store that is about to be replaced, if it can still be read."""
    file = locate(data)[0]
    if not file.exists():
        return []
    try:
        with DataFolder(data, busy_s=1, file=str(file)) as old:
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
    with suppress(StoreError), closing(LocalDatabase(str(path), 0)) as old:  # it may be damaged
        if not old.lock_others_out():
            raise GrainwireError(f"{path} is in use: close the programs that have it open")


class _ErasedError(Exception):
    """The key of this copy has been destroyed."""


def _pack_content(backup: DataFolder) -> None:
    """So that a backup stays one file.

    What only personal grains name is encrypted with their keys, so an erasure reaches it here too.
    """
    database = backup.database
    owners = "SELECT DISTINCT key_id FROM links JOIN grains ON id = grain WHERE target = ?"
    for digest in backup.content.digests():
        keys = {key for (key,) in database.all(owners, (bytes.fromhex(digest),))}
        for key_id in [None] if None in keys else keys:
            with (
                suppress(NotFoundError),  # its grain was removed meanwhile
                backup.content.open(digest) as file,
                database.transaction(),
            ):
                database.run(f"CREATE TABLE IF NOT EXISTS {_TABLE} ({_COLUMNS})")
                database.run(f"INSERT INTO {_TABLE} VALUES (?, ?, 0, NULL)", (digest, key_id))
                for part, chunk in enumerate(chunks(file), 1):
                    data = backup.vault.seal(key_id, chunk)
                    sql = f"INSERT INTO {_TABLE} VALUES (?, ?, ?, ?)"
                    database.run(sql, (digest, key_id, part, data))


def _unpack_content(copy: DataFolder) -> None:
    database = copy.database
    if not database.one("SELECT 1 FROM sqlite_master WHERE name = ?", (_TABLE,)):
        return
    for digest, key_id in database.all(f"SELECT digest, key_id FROM {_TABLE} WHERE part = 0"):
        with suppress(_ErasedError):
            copy.content.put(_parts(copy, digest, key_id), digest)
    database.run(f"DROP TABLE {_TABLE}")
    database.run("VACUUM")


def _parts(copy: DataFolder, digest: str, key_id: str | None) -> Iterator[bytes]:
    sql = f"SELECT data FROM {_TABLE} WHERE digest = ? AND key_id IS ? AND part = ?"
    part = 1
    while (stored := copy.database.one(sql, (digest, key_id, part))) is not None:
        if (data := copy.vault.open(key_id, stored)) is None:
            raise _ErasedError
        yield data
        part += 1
