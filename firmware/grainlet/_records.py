"""A spool file: a header, then records, each a marker, a length, a CRC-32 and its data.

A record holds a run, or a sequel: more readings for the run before it. A slow sensor spools one
or two readings at a time, which a run's header would dwarf. A sequel's CRC continues that of the
record before, so that one whose forerunner is damaged is not taken for part of another run.
"""

from binascii import crc32
from struct import pack, pack_into, unpack_from

from ._run import BASE_AT, COUNT_AT, RUN_HEADER, RUN_SYNC_AT, SHAPE_ENTRY
from ._runtime import BRIEF, const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from typing import IO

    from ._ring import Ring
    from ._run import Run
    from ._sensor import Sensor

    Reading = Generator[int, None, tuple[int, int]]

BLOCK = const(4096)
NO_SPACE = const(28)
_HEADER = b"GLS\x02\xfd"  # the version, and its complement to tell a newer one from damage
_RUN = const(0xA5)
_SEQUEL = const(0xA6)
_RECORD = const(7)
_SEQUEL_HEADER = const(5)  # by how much the run's last uptime advances, and its count
_SYNC = const(18)  # with the table's size, it ends a run's header


def write(file: "IO[bytes]", data: bytes | memoryview) -> int:
    if file.write(data) != len(data):
        raise OSError(NO_SPACE)
    return len(data)


class Records:
    def __init__(self, packer: "Run") -> None:
        self._packer = packer
        self.run = packer.out  # every run passes through this, which is in the frame's buffer
        self.size = BLOCK  # of the last file; a full block stands for "start another"
        self.open = -1  # where that file's last run begins, while none of it has been sent
        self.until = -1  # the last uptime in the run that was read, if a sequel tells it
        self._crc = 0

    def reading(self, file: "IO[bytes]", offset: int) -> "Reading":
        """Load the next whole run, with its sequels. Returns its length, or 0, and its end."""
        if not offset:
            header = file.read(5)
            if len(header) == 5 and header[3] > 2 and header[3] ^ header[4] == 255:
                raise ValueError("the spool was written by a newer grainlet: upgrade this one")
            offset = 5
        while True:
            file.seek(offset)
            record = file.read(_RECORD)
            if len(record) < _RECORD:
                return 0, offset
            marker, length, self._crc = unpack_from(">BHI", record)
            if marker == _RUN and RUN_HEADER <= length <= len(self.run):
                run = self.run[:length]
                if file.readinto(run) == length and crc32(run) == self._crc:  # type: ignore[attr-defined]
                    return (yield from self._joining(file, length, offset + _RECORD + length))
            offset += 1  # damage: look for the next whole record
            yield BRIEF

    def begin(self, file: "IO[bytes]") -> None:
        self.size = write(file, _HEADER)

    def put_tombstone(self, file: "IO[bytes]", boot: bytes, end: int) -> None:
        self._put(file, _RUN, pack(">8sQ", boot, end) + bytes(RUN_HEADER - 16))

    def put_runs(
        self, file: "IO[bytes]", ring: "Ring", held: int, keep: "Callable[[Sensor], None]"
    ) -> tuple[int, int]:
        """Write the readings that fit the block. Returns the next one's number and its place.

        `held` is the length of the file's last run if that was just read, and else 0.
        """
        packer = self._packer
        run = self.run
        first = ring.first
        at = ring.tail
        boot, start, count = unpack_from(">8sQH", run)
        shared = b""
        if held and self.until >= 0 and boot == ring.boot and start + count == first:
            shared = self._shared(held)
            held -= RUN_HEADER + len(shared) - _SYNC  # leaves the bytes of its readings
            known = packer.sensors = []
            for place in range(_SYNC, len(shared), SHAPE_ENTRY):
                for sensor in ring.sensors:
                    if sensor._id == shared[place : place + 8] and sensor not in known:
                        known.append(sensor)
                        break
        kept = []
        while True:
            limit = BLOCK - self.size - 2 * _RECORD - _SEQUEL_HEADER
            limit = min(limit, len(run) - held if shared else len(run))
            packer.begin(first, at, limit, self.until if shared else -1)
            while packer.extend():
                pass
            end, count, at = packer.end, packer.count, packer.at
            if count:
                for sensor in packer.sensors:
                    if sensor not in kept:
                        keep(sensor)
                        kept.append(sensor)
                advance = packer.last_uptime() - unpack_from(">Q", run, BASE_AT)[0]
                if count < 256 and not advance >> 30 and shared == self._shared(end):
                    readings = bytes(run[RUN_HEADER : end - len(shared) + _SYNC])
                    self._put(file, _SEQUEL, pack(">IB", advance, count) + readings)
                else:
                    self.open = self.size
                    self._put(file, _RUN, run[:end])
                    if not advance >> 30:
                        self._put(file, _SEQUEL, pack(">IB", advance, 0))
                first += count
            elif not shared:
                return first, at
            shared = b""

    def _shared(self, length: int) -> bytes:
        """The sync and the table of the run in the buffer. A sequel's must be the same."""
        run = self.run
        table = run[length - SHAPE_ENTRY * run[RUN_HEADER - 1] : length]
        return bytes(run[RUN_SYNC_AT:RUN_HEADER]) + bytes(table)

    def _joining(self, file: "IO[bytes]", length: int, offset: int) -> "Reading":
        """Add its sequels to the run in the buffer."""
        run = self.run
        count, until = unpack_from(">HQ", run, COUNT_AT)
        table = self._shared(length)[_SYNC:]
        at = length - len(table)
        self.until = -1
        while True:
            marker, size, checksum = unpack_from(">BHI", file.read(_RECORD) + bytes(_RECORD))
            end = at + size - _SEQUEL_HEADER
            if marker != _SEQUEL or not at <= end <= len(run) - len(table):
                break
            sequel = file.read(size)
            if len(sequel) != size or crc32(sequel, self._crc) != checksum:
                break
            advance, more = unpack_from(">IB", sequel)
            run[at:end] = sequel[_SEQUEL_HEADER:]
            at = end
            count += more
            self.until = until = until + advance
            self._crc = checksum
            offset += _RECORD + size
            yield BRIEF
        run[at : at + len(table)] = table
        pack_into(">H", run, COUNT_AT, count)
        return at + len(table), offset

    def _put(self, file: "IO[bytes]", marker: int, data: bytes | memoryview) -> None:
        self._crc = crc32(data, self._crc if marker == _SEQUEL else 0)
        self.size += write(file, pack(">BHI", marker, len(data), self._crc)) + write(file, data)
