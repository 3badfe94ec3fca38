"""Datagrams on a byte stream: a CRC-32, then COBS, between two zero bytes.

The gateway also escapes control characters, so that nothing it sends can interrupt a program
whose port is the REPL's.
"""

from binascii import crc32
from struct import pack_into, unpack_from

from ._runtime import const, quickest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_IN = const(320)  # a datagram
_MAX_OUT = const(1120)  # a full frame in a CBC record, with room for COBS
_MAX_RAW = const(544)  # the gateway's longest packet, if every byte of it were escaped
_LEAD = const(8)  # a datagram is encoded in place, and grows by less than this
_MAX_READS = const(8)

_cobs = quickest("_bytes")


class Packets:
    def __init__(self, port: "Any") -> None:
        self._port = port
        self._out = bytearray(_MAX_OUT + 2 * _LEAD)
        self.room = memoryview(self._out)[_LEAD:]  # for building a datagram, once all is drained
        self._in = bytearray(_MAX_RAW)
        self._raw = memoryview(self._in)
        self._sent = self._queued = self._held = 0

    def reset(self) -> None:
        """Forget what was on its way, and what waits in the port from an earlier attempt."""
        self._sent = self._queued = self._held = 0
        for _ in range(_MAX_READS):
            if not self._port.readinto(self._raw, 0):
                break

    def drained(self) -> bool:
        return self._sent == self._queued

    def drain(self) -> int:
        """Write what the port will take, and return how much that was."""
        if self._sent == self._queued:
            return 0
        count: int = self._port.write(self._out, self._sent, self._queued)
        self._sent += count
        return count

    def send(self, datagram: bytearray | bytes | memoryview) -> bool:
        """False if the port is still busy with earlier ones."""
        if self._sent == self._queued:
            self._sent = self._queued = 0
        start = self._queued
        if start + len(datagram) > _MAX_OUT:
            return False
        self.room[start : start + len(datagram)] = datagram
        self._queue(start, start + len(datagram))
        return True

    def send_from_room(self, start: int, end: int) -> None:
        self._sent = self._queued = 0
        self._queue(start, end)

    def _queue(self, start: int, end: int) -> None:
        pack_into(">I", self.room, end, crc32(self.room[start:end]))
        self._queued = _cobs.stuff(self._out, self._queued, _LEAD + start, _LEAD + end + 4)
        self.drain()

    def receive(self) -> bytes | None:
        """The next whole datagram, if one has come. Damaged ones are dropped."""
        for _ in range(_MAX_READS):
            end = self._in.find(b"\x00", 1, self._held) if self._held > 1 else -1
            if end >= 0:
                datagram = self._take(end)
                if datagram is not None:
                    return datagram
            else:
                self._held %= _MAX_RAW  # what fills the buffer is no packet
                end = self._port.readinto(self._raw, self._held)
                if not end:
                    break
                self._held += end
        return None

    def _take(self, end: int) -> bytes | None:
        length = _cobs.unstuff(self._raw, end) - 4
        datagram = None
        if length >= 0 and unpack_from(">I", self._in, length)[0] == crc32(self._raw[:length]):
            datagram = bytes(self._raw[:length])
        end += 1
        self._held -= end
        if self._held:
            self._raw[: self._held] = self._raw[end : end + self._held]
        return datagram
