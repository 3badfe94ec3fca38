"""Files that are written whole or not at all."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..oms.errors import GrainwireError

_VERSION = 1


def write_private(path: Path, data: bytes, *, replace: bool = True) -> None:
    """Write a file that only its owner can read: all of it or nothing, and durably."""
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(handle)
        if replace:
            os.replace(temporary, path)
        else:
            os.link(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    sync_folder(path.parent)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a private scratch file, which durably becomes `path` if the block ends well."""
    if not path.absolute().parent.is_dir():
        raise GrainwireError(f"there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
        partial = Path(scratch, path.name)
        partial.touch(0o600)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        os.replace(partial, path)
    sync_folder(path.absolute().parent)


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
        raise GrainwireError(f"{path} is damaged: restore it from a backup") from error
