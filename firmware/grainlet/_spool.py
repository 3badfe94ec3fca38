"""Runs on flash, for outages and sleep: a folder of files of one erase block each.

A file is named for its number and for the count of readings spooled before it, so that opening
the spool reads only the last. A run with no readings is a tombstone: it says how far a boot had
come when the spool overflowed, so that the gateway can count the gap.
"""

import os
from binascii import hexlify
from struct import unpack_from

from ._records import BLOCK, NO_SPACE, Records, write
from ._runtime import WORKED, const
from ._sha256 import digesting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Iterator

    from ._records import Reading
    from ._ring import Ring
    from ._run import Run
    from ._sensor import Sensor

_MAX_TOMBSTONES = const(40)  # carried from one dropped file: half a block
_UNREADABLE = (2, 5, 84)  # gone, an I/O error, or corrupt to littlefs: waiting will not help


class Spool:
    def __init__(self, folder: str, size_kb: int, packer: "Run") -> None:
        self._folder = folder
        self._limit = max(2, size_kb // 4 - 1)
        self._records = records = Records(packer)
        self._lost: dict[bytes, int] = {}  # tombstones not yet written
        self.offset = self._acked = 0  # how far the first file has been acked
        self._total = self._number = 0
        try:
            names = os.listdir(folder)
        except OSError:
            names = []
        self.files = sorted(name for name in names if len(name) == 21 and name[17:] == ".run")
        if self.files:
            last = self.files[-1]
            self._number = int(last[:8], 16)
            self._total = int(last[9:17], 16)
            size = 0
            for _, _, count, offset in self._runs(last):
                self._total += count
                records.open, size = size, offset
            # Add nothing to a file that was cut short, or is of the version without sequels.
            if records.until >= 0 and size == os.stat(self._path(last))[6]:
                records.size = size

    def pending(self) -> int:
        return self._total - int(self.files[0][9:17], 16) - self._acked if self.files else 0

    def reading(self, offset: int) -> "Reading":
        """Load the first file's next whole run. Returns its length, or 0, and the offset after."""
        self._records.open = -1  # its ack would pass over a sequel that was not sent
        return self._loading(self.files[0], offset)

    def _load(self, name: str, offset: int) -> tuple[int, int]:
        steps = self._loading(name, offset)
        try:
            while True:
                next(steps)
        except StopIteration as end:
            found: tuple[int, int] = end.args[0]
            return found

    def _loading(self, name: str, offset: int) -> "Reading":
        try:
            with open(self._path(name), "rb") as file:
                yield WORKED
                return (yield from self._records.reading(file, offset))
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
            self._records.size = BLOCK
            self._total = 0
            for name in os.listdir(self._folder):
                if name.endswith(".shape"):
                    self._remove(name)

    def finding_shape(self, shape_id: bytes) -> "Generator[int, None, bytes]":
        """A definition kept for spooled runs; empty if it is lost or damaged."""
        definition = self._kept_shape(shape_id)
        found = yield from digesting(definition)
        yield WORKED
        return definition if found[:8] == shape_id else b""

    def _kept_shape(self, shape_id: bytes) -> bytes:
        try:
            with open(self._shape_path(shape_id), "rb") as file:
                return file.read(513)
        except OSError:
            return b""

    def take(self, ring: "Ring", may_drop: bool) -> bool:
        """Move up to one file's worth of readings from the ring. False if the spool is full."""
        fresh = self._records.size > BLOCK - 200 - 5 * ring.oldest_size()
        overflows = fresh and len(self.files) >= self._limit
        if overflows and not may_drop:
            return False
        if overflows:
            self._bury(ring.boot)
        try:
            self._append(ring, fresh)
        except OSError as error:
            if error.errno == NO_SPACE and may_drop and len(self.files) > 2:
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
        records = self._records
        held = 0
        if not fresh and records.open >= 0:
            held, end = self._load(name, records.open)
            held *= end == records.size
        try:
            with open(self._path(name), "wb" if fresh else "ab") as file:
                if fresh:
                    records.begin(file)
                for boot, end in self._lost.items():
                    records.put_tombstone(file, boot, end)
                first, at = records.put_runs(file, ring, held, self._keep_shape)
                file.flush()
                if hasattr(os, "fsync"):  # a board's file system is durable at close
                    os.fsync(file.fileno())
        except (OSError, MemoryError):
            records.size = BLOCK
            if fresh:
                self._remove(name)
            raise
        if fresh:
            self.files.append(name)
        self._lost.clear()
        self._total += first - ring.first
        ring.release(first, at)

    def _keep_shape(self, sensor: "Sensor") -> None:
        if self._kept_shape(sensor._id) != sensor._definition:
            with open(self._shape_path(sensor._id), "wb") as file:
                write(file, sensor._definition)

    def _bury(self, continuing: bytes) -> None:
        """Note how far each boot in the first file had come, but for one whose runs go on."""
        for boot, first, count, _ in self._runs(self.files[0]):
            if boot != continuing and (boot in self._lost or len(self._lost) < _MAX_TOMBSTONES):
                self._lost[boot] = max(first + count, self._lost.get(boot, 0))

    def _runs(self, name: str) -> "Iterator[tuple[bytes, int, int, int]]":
        length, offset = self._load(name, 0)
        while length:
            boot, first, count = unpack_from(">8sQH", self._records.run)
            yield boot, first, count, offset
            length, offset = self._load(name, offset)

    def _remove(self, name: str) -> None:
        try:
            os.remove(self._path(name))
        except OSError:
            pass  # at worst it is sent again, and the gateway knows it for a duplicate

    def _path(self, name: str) -> str:
        return self._folder + "/" + name

    def _shape_path(self, shape_id: bytes) -> str:
        return self._path(hexlify(shape_id).decode() + ".shape")
