"""Opening a database: making a new one, or upgrading an older one with a way back."""

import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

from ...database import StoreError, migration_steps, run_step
from ...files import sync_folder
from ..connection import LocalDatabase
from ..reserve import Reserve

STEPS = migration_steps(Path(__file__).parent)
COPY_VARIABLE = "GRAINWIRE_UPGRADE_COPY"
_APPLICATION_ID = 0x47524E57  # "GRNW"
_SHARING_BYTES = 32768  # of the file through which connections share the log
_OPENING_S = 10  # the least that opening waits for a lock
_OTHERS_S = 2  # for other commands that started at the same moment, and will close it again

_log = logging.getLogger(__name__)


def open_database(
    path: str, busy_s: float, reserve: Reserve | None = None, *, keep_copy: bool = True
) -> LocalDatabase:
    """Without `keep_copy` the file is itself a copy, or about to be replaced."""
    turn = Path(f"{path}.upgrading")
    with _waiting_for(turn) if turn.exists() else nullcontext():
        database = LocalDatabase(path, max(busy_s, _OPENING_S), reserve)
    try:
        if reserve and reserve.is_spent():
            database.run("PRAGMA temp_store = MEMORY")
            if reserve.free() < _SHARING_BYTES and not Path(f"{path}-shm").exists():
                database.run("PRAGMA locking_mode = EXCLUSIVE")  # the only way left to read it
                database.is_alone = True
        database.read_schema()
        if 0 < (version := _version(database)) < len(STEPS):
            database.close()
            if database.only_read_for:
                raise database.only_read_for
            with _waiting_for(turn):
                _upgrade(path, keep_copy)
            return open_database(path, busy_s, reserve)
        database.run_script("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216")
        if version == 0:
            _use_wal(database)
            _migrate(database)
        database.run(f"PRAGMA busy_timeout = {round(busy_s * 1000)}")
    except BaseException:
        database.close()
        raise
    database.version = len(STEPS)
    return database


@contextmanager
def _waiting_for(turn: Path) -> Iterator[None]:
    """It only spares others a timeout: SQLite's own lock is what guards the store."""
    from filelock import FileLock

    with FileLock(turn, mode=0o600):
        try:
            yield
        finally:
            with suppress(OSError):
                turn.unlink()


def _upgrade(path: str, keep_copy: bool) -> None:
    """The first release would go on writing to a store that was upgraded under it."""
    deadline = time.monotonic() + _OTHERS_S
    while time.monotonic() < deadline:
        with closing(LocalDatabase(path, _OPENING_S)) as database:
            if (version := _version(database)) == len(STEPS):
                return
        with closing(LocalDatabase(path, 0.1)) as database:
            if database.lock_others_out():
                database.run("PRAGMA synchronous = FULL")
                copy = _keep_copy(database, version) if keep_copy else None
                _migrate(database)
                if copy:
                    _log.warning(
                        "upgraded %s to version %d; %s is the way back", path, len(STEPS), copy
                    )
                return
    raise StoreError(
        f"{path} needs an upgrade, and an older grainwire still has it open: restart the gateway"
        " (`sudo systemctl restart grainwire`), and stop any other program that uses this store"
    )


def _keep_copy(database: LocalDatabase, version: int) -> Path | None:
    source, chosen = Path(database.path), os.environ.get(COPY_VARIABLE)
    if chosen == "off":
        return None
    copy = Path(chosen or source.parent) / f"{source.name}.v{version}.bak"
    partial = copy.with_name(f"{copy.name}.partial")
    for litter in (partial, Path(f"{partial}-journal")):  # of a try that was killed
        litter.unlink(missing_ok=True)
    size = database.one("PRAGMA page_count") * database.one("PRAGMA page_size")
    if not copy.parent.is_dir() or shutil.disk_usage(copy.parent).free < size:
        raise StoreError(
            f"{source} needs an upgrade, and {copy.parent} has no room for a copy of it"
            f" ({size / 1e6:.1f} MB): set {COPY_VARIABLE} to a folder that has, or to off"
        )
    partial.touch(0o600)
    try:
        database.copy_to(partial)
        partial.replace(copy)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(copy.absolute().parent)
    return copy


def _migrate(database: LocalDatabase) -> None:
    """In one transaction, so that a kill leaves the store as it was."""
    with database.transaction():
        for step in STEPS[_version(database) :]:
            run_step(database, step)
        database.run(f"PRAGMA application_id = {_APPLICATION_ID}")
        database.run(f"PRAGMA user_version = {len(STEPS)}")


def _use_wal(database: LocalDatabase) -> None:
    # SQLite does not wait for the lock that this needs, and two commands may start at once.
    for tries_left in reversed(range(50)):
        try:
            database.run("PRAGMA journal_mode = WAL")
            return
        except StoreError:
            if not tries_left:
                raise
            time.sleep(0.05)


def _version(database: LocalDatabase) -> int:
    with database.snapshot():
        version: int = database.one("PRAGMA user_version")
        ours = database.one("PRAGMA application_id") == _APPLICATION_ID
        if not ours and database.one("SELECT count(*) FROM sqlite_master"):
            raise StoreError(f"{database.path} is another program's database")
    if version > len(STEPS):
        raise StoreError(
            f"{database.path} has format version {version}, from a newer grainwire: upgrade"
        )
    return version
