"""Runs on flash, for outages and sleep: a folder of files of one erase block each.

A file is named for its number and for the count of readings spooled before it, so that opening
the spool reads only the last. It holds a header, then records: a marker, a length, a CRC-32 and a
run. A run with no readings is a tombstone: it says how far a boot had come when the spool
overflowed, so that the gateway can count the gap.
"""

import os
from binascii import crc32, hexlify
from struct import pack, unpack_from

from ._ring import RUN_HEADER
from ._runtime import const
from ._sha256 import digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import IO

    from ._ring import Ring

_BLOCK = const(4096)
_HEADER = b"GLS\x01\xfe"  # the version, and its complement to tell a newer one from damage
_MARKER = const(0xA5)
_RECORD = const(7)
_MAX_TOMBSTONES = const(40)  # carried from one dropped file: half a block
_NO_SPACE = const(28)
_UNREADABLE = (2, 5, 84)  # gone, an I/O error, or corrupt to littlefs: waiting will not help


class Spool:
    def __init__(self, folder: str, size_kb: int, scratch: bytearray, start: int, end: int) -> None:
        """Runs pass through `scratch[start:end]`, which is the frame's own buffer."""
        self._folder = folder
        self._limit = max(2, size_kb // 4 - 1)
        self._buffer = scratch
        self._start = start
        self._end = end
        self._lost: dict[bytes, int] = {}  # tombstones not yet written
        self.offset = self._acked = 0  # how far the first file has been acked
        self._total = self._number = 0
        self._size = _BLOCK  # of the last file; a full block stands for "start another"
        try:
            names = os.listdir(folder)
        except OSError:
            names = []
        self.files = sorted(name for name in names if len(name) == 21 and name[17:] == ".run")
        if self.files:
            last = self.files[-1]
            self._number = int(last[:8], 16)
            self._total = int(last[9:17], 16)
            for _, _, count, offset in self._runs(last):
                self._total += count
                self._size = offset
            if self._size < _BLOCK and self._size != os.stat(self._path(last))[6]:
                self._size = _BLOCK  # cut short: add nothing after it

    def pending(self) -> int:
        return self._total - int(self.files[0][9:17], 16) - self._acked if self.files else 0

    def read(self, offset: int) -> tuple[int, int]:
        """Load the first file's next whole run. Returns its length, or 0, and the offset after."""
        return self._load(self.files[0], offset)

    def _load(self, name: str, offset: int) -> tuple[int, int]:
        try:
            with open(self._path(name), "rb") as file:
                return self._read(file, offset)
        except OSError as error:
            if error.errno in _UNREADABLE:  # the gateway will count it as a gap
                return 0, offset
            raise

    def acked(self, count: int, offset: int) -> None:
        self._acked += count
        self.offset = offset

    def remove_first(self) -> None:
        self._remove(self.files.pop(0))
        self.offset = self._acked = 0
        if not self.files:
            self._size = _BLOCK
            self._total = 0
            for name in os.listdir(self._folder):
                if name.endswith(".shape"):
                    self._remove(name)

    def shape(self, shape_id: bytes) -> bytes:
        """A definition kept for spooled runs; empty if it is lost or damaged."""
        try:
            with open(self._shape_path(shape_id), "rb") as file:
                definition = file.read(513)
        except OSError:
            return b""
        return definition if digest(definition)[:8] == shape_id else b""

    def take(self, ring: "Ring", may_drop: bool) -> bool:
        """Move up to one file's worth of readings from the ring. False if the spool is full."""
        fresh = self._size > _BLOCK - 200 - 5 * ring.oldest_size()
        overflows = fresh and len(self.files) >= self._limit
        if overflows and not may_drop:
            return False
        if overflows:
            self._bury(ring.boot)
        try:
            self._append(ring, fresh)
        except OSError as error:
            self._size = _BLOCK
            if error.errno == _NO_SPACE and may_drop and len(self.files) > 2:
                self._limit = len(self.files) - 2 or 1
                self._bury(b"")
                self.remove_first()
            raise
        if overflows:  # only now, with its tombstones safe
            self.remove_first()
        return True

    def _append(self, ring: "Ring", fresh: bool) -> None:
        if fresh:
            try:
                os.mkdir(self._folder)
            except OSError:
                pass  # it is there, or the open below says what is wrong
            self._number += 1
            name = "%08x-%08x.run" % (self._number, self._total)
        else:
            name = self.files[-1]
        first = ring.first
        at = ring.tail
        saved = []
        try:
            with open(self._path(name), "wb" if fresh else "ab") as file:
                size = self._write(file, _HEADER) if fresh else self._size
                for boot, end in self._lost.items():
                    size += self._put(file, pack(">8sQ", boot, end) + bytes(RUN_HEADER - 16))
                while True:
                    limit = min(self._end, self._start + _BLOCK - size - _RECORD)
                    end, count, at = ring.pack(self._buffer, self._start, limit, at, first)
                    if not count:
                        break
                    for sensor in ring.packed_sensors:
                        if sensor not in saved and not self.shape(sensor._id):
                            with open(self._shape_path(sensor._id), "wb") as kept:
                                self._write(kept, sensor._definition)
                        saved.append(sensor)
                    size += self._put(file, memoryview(self._buffer)[self._start : end])
                    first += count
                file.flush()
                if hasattr(os, "fsync"):  # a board's file system is durable at close
                    os.fsync(file.fileno())
        except OSError:
            if fresh:
                self._remove(name)
            raise
        if fresh:
            self.files.append(name)
        self._lost.clear()
        self._size = size
        self._total += first - ring.first
        ring.release(first)

    def _bury(self, continuing: bytes) -> None:
        """Note how far each boot in the first file had come, but for one whose runs go on."""
        for boot, first, count, _ in self._runs(self.files[0]):
            if boot != continuing and (boot in self._lost or len(self._lost) < _MAX_TOMBSTONES):
                self._lost[boot] = max(first + count, self._lost.get(boot, 0))

    def _runs(self, name: str) -> "Iterator[tuple[bytes, int, int, int]]":
        length, offset = self._load(name, 0)
        while length:
            boot, first, count = unpack_from(">8sQH", self._buffer, self._start)
            yield boot, first, count, offset
            length, offset = self._load(name, offset)

    def _read(self, file: "IO[bytes]", offset: int) -> tuple[int, int]:
        if not offset:
            header = file.read(5)
            if len(header) == 5 and header[3] > 1 and header[3] ^ header[4] == 255:
                raise ValueError(
                    self._folder + " was written by a newer grainlet: upgrade this one"
                )
            offset = 5
        while True:
            file.seek(offset)
            record = file.read(_RECORD)
            if len(record) < _RECORD:
                return 0, offset
            marker, length, checksum = unpack_from(">BHI", record)
            if marker == _MARKER and RUN_HEADER <= length <= self._end - self._start:
                run = memoryview(self._buffer)[self._start : self._start + length]
                if file.readinto(run) == length and crc32(run) == checksum:  # type: ignore[attr-defined]
                    return length, offset + _RECORD + length
            offset += 1  # damage: look for the next whole record

    def _put(self, file: "IO[bytes]", run: bytes | memoryview) -> int:
        return self._write(file, pack(">BHI", _MARKER, len(run), crc32(run))) + self._write(
            file, run
        )

    def _write(self, file: "IO[bytes]", data: bytes | memoryview) -> int:
        if file.write(data) != len(data):
            raise OSError(_NO_SPACE)
        return len(data)

    def _remove(self, name: str) -> None:
        try:
            os.remove(self._path(name))
        except OSError:
            pass  # at worst it is sent again, and the gateway knows it for a duplicate

    def _path(self, name: str) -> str:
        return self._folder + "/" + name

    def _shape_path(self, shape_id: bytes) -> str:
        return self._path(hexlify(shape_id).decode() + ".shape")
