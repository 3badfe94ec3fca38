"""The files in which a search keeps its index, in a folder beside the database.

Each holds one part of one block of entries, and is written once, when the block is whole. It is a
CRC-32 and then MessagePack. Any may be deleted at any time: what is missing or does not fit is
made again from the database.
"""

import os
import zlib
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgpack

from ...database import StoreError
from ...files import sync_folder
from ..connection import LocalDatabase

Content = dict[str, Any]

BLOCK_GRAINS = 16_384  # a block has the entries of so many grains, by their ids
_VERSION = 1
_CHECKSUM = 4  # bytes
_SHREDDED = "memory_shredded"  # the setting that counts deletions and erasures
_SPARE_BYTES = 256 << 20  # with less room, what is left is for readings
_LOCK_S = 0.1


def discard(database: str | Path, block: int | None = None) -> None:
    """The files of one block, or all."""
    folder = _folder_of(database)
    if paths := list(folder.glob("*" if block is None else f"{block}.*")):
        for path in paths:
            path.unlink(missing_ok=True)
        sync_folder(folder)


def shred(database: LocalDatabase, grain: int | None) -> None:
    """Inside the transaction that removes a grain, so that no crash leaves a file with its vector.

    Given None, whatever is kept of grains that went before goes too.
    """
    database.advance(_SHREDDED)
    discard(database.path, None if grain is None else grain // BLOCK_GRAINS)


def _folder_of(database: str | Path) -> Path:
    return Path(f"{os.path.realpath(database)}-search")


class Kept:
    """Inside a snapshot. `source` is whatever else a file was made from, such as a model."""

    def __init__(self, database: LocalDatabase) -> None:
        self._database = database
        self._folder = _folder_of(database.path)

    def read(self, name: str, source: object) -> Content | None:
        with suppress(OSError, StoreError):
            data = memoryview((self._folder / name).read_bytes())
            if data[:_CHECKSUM] == _checksum(body := data[_CHECKSUM:]) and body:
                version, *rest = msgpack.unpackb(body)
                if version == _VERSION:
                    seq, origin, content = rest
                    return dict(content) if origin == self._origin(seq, source) else None
        return None

    def write(self, name: str, source: object, content: Content) -> None:
        """If it can be done at once. The search goes on either way."""
        database, partial = self._database, self._folder / f"{name}.partial"
        with suppress(OSError, StoreError):
            # Files that root made would stop the store's owner from erasing.
            is_owner = os.name != "posix" or os.stat(database.path).st_uid == os.geteuid()
            if not is_owner or database.room() < _SPARE_BYTES:
                return
            seq = database.one("SELECT max(seq) FROM audit")
            body = msgpack.packb([_VERSION, seq, self._origin(seq, source), content])
            # The lock for writing keeps out `shred`, and other searches. To hold it briefly,
            # nothing is synced: the checksum tells what a power cut has torn.
            with closing(LocalDatabase(database.path, _LOCK_S)) as now, now.transaction():
                if now.setting(_SHREDDED) == database.setting(_SHREDDED):
                    self._folder.mkdir(0o700, exist_ok=True)
                    partial.write_bytes(_checksum(body) + body)
                    partial.replace(self._folder / name)

    def _origin(self, seq: int, source: object) -> bytes:
        """The audit chain's hash stands for every grain that was stored up to that entry."""
        database = self._database
        renewed = "SELECT max(seq) FROM audit WHERE subject = '' AND kind IN ('restore', 'repair')"
        history = database.one("SELECT hash FROM audit WHERE seq = ?", (seq,))
        return bytes(msgpack.packb([database.version, history, database.one(renewed), source]))


def _checksum(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM, "big")
