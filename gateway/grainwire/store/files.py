"""Files that are written whole or not at all."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from ..oms.errors import GrainwireError
from ..times import format_time, now_ms

_VERSION = 1
_SCRATCH = ".grainwire-partial-"
_LOCK = ".lock"
_STARTING_S = 60


def write_private(path: Path, data: bytes, *, replace: bool = True) -> None:
    """Write a file that only its owner can read: all of it or nothing, and durably."""
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=_SCRATCH)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(handle)
        if replace:
            os.replace(temporary, path)
        else:
            os.link(temporary, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        Path(temporary).unlink(missing_ok=True)
    sync_folder(path.parent)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a private scratch file, which durably becomes `path` if the block ends well."""
    if not path.absolute().parent.is_dir():
        raise GrainwireError(f"there is no folder {path.parent}")
    with scratch_in(path.parent) as scratch:
        partial = scratch / path.name
        partial.touch(0o600)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        os.replace(partial, path)
    sync_folder(path.absolute().parent)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A private folder for a long job. If the job is killed, the next one there removes it."""
    from filelock import FileLock

    sweep(folder)
    with (
        tempfile.TemporaryDirectory(dir=folder, prefix=_SCRATCH) as scratch,
        FileLock(Path(scratch, _LOCK), mode=0o600),
    ):
        yield Path(scratch)


def sweep(folder: Path) -> None:
    """Remove what killed jobs have left. A job that runs holds its lock."""
    for left in folder.glob(f"{_SCRATCH}*"):
        with suppress(OSError):  # it has just ended, or is locked, or is another user's
            is_starting = abs(time.time() - left.stat().st_mtime) < _STARTING_S
            if not left.is_dir():
                if not is_starting:
                    left.unlink()
            elif not is_starting or any(path.name != _LOCK for path in left.iterdir()):
                from filelock import FileLock

                with FileLock(left / _LOCK, timeout=0, mode=0o600):
                    pass
                shutil.rmtree(left)


def set_aside(path: Path, word: str) -> Path:
    """Give a file or a folder a name that says why it is no longer used. Returns that."""
    day = format_time(now_ms())[:10]
    names = (path.with_name(f"{path.name}.{word}-{day}-{number}") for number in count(1))
    aside = path.rename(next(name for name in names if not name.exists()))
    sync_folder(path.absolute().parent)
    return aside


def sync_folder(path: Path) -> None:
    """Make the names in a folder durable."""
    if os.name == "posix":
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_versioned(path: Path, content: dict[str, Any], *, replace: bool = True) -> None:
    write_private(path, json.dumps({"version": _VERSION, **content}).encode(), replace=replace)


def read_versioned(path: Path, field: str) -> Any:
    """One field of a file from `write_versioned`, or None if there is no such file."""
    try:
        content = json.loads(path.read_bytes())
        if content["version"] > _VERSION:
            raise GrainwireError(f"{path} is from a newer grainwire: upgrade this one")
        return content[field]
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise damaged_file(path) from error


def damaged_file(path: Path) -> GrainwireError:
    return GrainwireError(f"{path} is damaged: put it back from your copy of the keys")
