"""A checked copy of the store in one file, and the way back from it.

A restore keeps personal grains whose key is missing. Once the key is back they can be read, and
`repair --from` that backup brings back their content. The preset and the retention rules are the
backup's, since they are in its audit chain. A settings file that is there already is left alone.
"""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from ...oms.errors import GrainError, GrainwireError, NotFoundError
from ...times import now_ms
from ..content import chunks
from ..damage import REPAIR, UNREADABLE
from ..database import DamagedError, StoreError
from ..files import read_versioned, replacing, scratch_in, sync_folder, write_versioned
from ..grains import Row
from ..keys import Keys
from . import checkup, enclosures, witness
from .connection import LocalDatabase
from .folder import DataFolder, beside, locate
from .memory import kept

CONTENT = "backup_content"
CONTENT_TABLE = (
    f"CREATE TABLE IF NOT EXISTS {CONTENT}"
    " (digest TEXT, key_id TEXT, part INTEGER, data BLOB, UNIQUE (digest, key_id, part))"
)
_MADE = "backups.json"
_REMEMBERED = 20


class Made(NamedTuple):
    path: str
    time_ms: int


def back_up(
    folder: DataFolder, path: Path, settings: Path | None = None, passphrase: str | None = None
) -> list[str]:
    """With a passphrase it has the keys too. Returns what it had to leave out."""
    if path.exists():
        raise GrainwireError(f"{path} exists: name a new file")
    with suppress(StoreError):  # what is sealed is signed, and can be told apart in a repair
        if folder.segments.journal_size():
            folder.segments.compact()
    head = witness.read(folder.keys)
    with replacing(path) as partial:
        folder.database.copy_to(partial)
        with DataFolder(folder.path, file=str(partial)) as copy:
            fault = witness.fault(copy.database, head)
            if fault := fault or copy.first_fault(alone=True):
                raise DamagedError(
                    f"no backup was made, since the copy is not whole ({fault}). If `grainwire"
                    f" verify` passes, the fault is in the disk of {path}; else `grainwire repair`"
                )
            left_out = _pack_content(copy)
            enclosures.pack(copy, settings, passphrase)
    with suppress(OSError):  # the store's own disk may be full
        others = [one for one in history(folder.keys.folder) if one.path != str(path.absolute())]
        latest = [Made(str(path.absolute()), now_ms()), *others][:_REMEMBERED]
        write_versioned(folder.own_folder(_MADE), {"backups": latest})
    return left_out


def history(keys: Path) -> list[Made]:
    """The last good backups of the store that has these keys, newest first."""
    with suppress(*UNREADABLE, OSError):
        return [Made(*one) for one in read_versioned(beside(keys, _MADE), "backups")]
    return []


def restore(data: Path, path: Path, passphrase: Callable[[], str]) -> list[str]:
    """Check a copy of the backup, then put it in place. No gateway may be running.

    Returns what the operator should know.
    """
    with path.open("rb") as file:
        if file.read(15) != b"SQLite format 3":
            raise GrainwireError(f"{path} is not a backup")
    target, keys = locate(data)
    check_unused(target)
    with scratch_in(target.parent) as scratch:
        partial = scratch / "copy"
        partial.touch(0o600)
        shutil.copyfile(path, partial)
        try:
            with enclosures.keys_from(partial, keys, passphrase) as notes:
                notes += _prepare(data, partial)
                check_unused(target)
        except GrainwireError as error:
            reason = str(error).replace(str(partial), "it").removesuffix(f"; {REPAIR}")
            if isinstance(error, DamagedError):
                reason += f". `grainwire repair --from {path}` saves what it still holds"
            raise GrainwireError(f"{path} was not restored: {reason}") from None
        put_in_place(partial, data)
    Keys(keys).release_all()
    return notes


def put_in_place(fresh: Path, data: Path) -> None:
    target = locate(data)[0]
    with fresh.open("rb+") as file:
        os.fsync(file.fileno())
    for ending in ("-wal", "-shm"):  # the old store may be too damaged to open
        target.with_name(target.name + ending).unlink(missing_ok=True)
    kept.discard(target)
    os.replace(fresh, target)
    sync_folder(target.absolute().parent)
    with DataFolder(data) as folder:
        witness.note(folder.database, folder.keys, afresh=True)
        checkup.note(folder, None)


def check_unused(path: Path) -> None:
    """A program that kept the old file open would write where nobody reads."""
    if path.exists():
        with suppress(StoreError), closing(LocalDatabase(str(path), 0)) as old:  # it may be damaged
            if not old.lock_others_out():
                raise GrainwireError(f"{path} is in use: close the programs that have it open")


def _prepare(data: Path, path: Path) -> list[str]:
    with DataFolder(data, file=str(path)) as copy:
        database, vault = copy.database, copy.vault
        vault.finish_destroying()
        if fault := copy.first_fault(copy.keys.gateway_did, alone=True):
            raise DamagedError(fault)
        with copy.writing.transaction():
            copy.audit.append("restore", "")
            for key_id in filter(vault.is_destroyed, copy.grains.keys_in_use()):
                for row_id in copy.grains.ids_under(key_id):
                    copy.erasure.remove(row_id, "erase")
            for versions in _rules_of(data):
                _carry_over(copy, versions)
            copy.boards.drop_open_orders()  # they may be long out of date
        notes = enclosures.unpack_settings(copy)
        if database.has_table(CONTENT):
            unpack_content(copy, database.each(f"SELECT * FROM {CONTENT} ORDER BY rowid"))
            database.run_script(f"DROP TABLE {CONTENT}; VACUUM")
        if locked := sum(copy.grains.locked().values()):
            notes.append(
                f"{locked:,} personal grains cannot be read, since their keys are missing. They"
                " are kept: put a newer copy of the keys in place to read them again"
            )
    return notes


def _rules_of(data: Path) -> list[list[Row]]:
    """Of the store that is about to be replaced, if it can still be read."""
    file = locate(data)[0]
    if not file.exists():
        return []
    try:
        with DataFolder(data, busy_s=1, file=str(file)) as old:
            return [old.guard.lineage(rule) for rule in old.guard.rules(now_ms())]
    except UNREADABLE:
        return []


def _carry_over(folder: DataFolder, versions: list[Row]) -> None:
    """Going back to an older backup must not be a way to be rid of a rule."""
    for version in versions:
        if not folder.grains.find(version.grain.address):
            folder.grains.insert(version.grain, version.key_id, version.stored_ms)
        row = folder.writing.row(version.grain.address)
        if row.state != version.state:
            folder.grains.change(row, "state", **version.state._asdict())


def _pack_content(backup: DataFolder) -> list[str]:
    """So that a backup stays one file. Returns what is left out, since it is damaged or locked.

    What only personal grains name is encrypted with their keys, so an erasure reaches it here too.
    """
    database, left_out = backup.database, []
    owners = "SELECT DISTINCT key_id FROM links JOIN grains ON id = grain WHERE target = ?"
    for digest in backup.content.digests():
        keys = {key for (key,) in database.all(owners, (bytes.fromhex(digest),))}
        for key_id in [None] if None in keys else keys:
            try:
                with backup.content.open(digest) as file, database.transaction():
                    database.run(CONTENT_TABLE)
                    sql = f"INSERT INTO {CONTENT} VALUES (?, ?, ?, ?)"
                    database.run(sql, (digest, key_id, 0, None))
                    for part, chunk in enumerate(chunks(file), 1):
                        database.run(sql, (digest, key_id, part, backup.vault.seal(key_id, chunk)))
            except NotFoundError:
                pass  # its grain was removed meanwhile
            except (GrainError, DamagedError):
                left_out.append(f"the content sha256:{digest}, which is damaged or has no key")
    return left_out


def unpack_content(
    folder: DataFolder, rows: Iterable[Any], is_wanted: Callable[[str], bool] = bool
) -> int:
    """Returns how many files it wrote. One whose key is gone does not come to its digest."""
    written = 0
    for (digest, key_id), parts in groupby(rows, lambda row: row[:2]):
        with suppress(GrainError, DamagedError, ValueError):
            if digest and is_wanted(digest):
                opened = (folder.vault.open(key_id, data) or b"" for *_, data in parts if data)
                folder.content.put(opened, digest)
                written += 1
    return written
