"""Datagrams on a byte stream: a CRC-32, then COBS, between two zero bytes.

The gateway also escapes control characters, so that nothing it sends can interrupt a program
whose port is the REPL's.
"""

from binascii import crc32
from struct import pack

from ._runtime import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAX_OUT = const(1120)  # a full frame in a CBC record, with room for COBS
_MAX_IN = const(320)
_ESCAPE = const(0x7D)
_MAX_READS = const(8)


class Packets:
    def __init__(self, port: "Any") -> None:
        self._port = port
        self._out = bytearray(_MAX_OUT + 16)
        self._in = bytearray(_MAX_IN)
        self._chunk = bytearray(64)
        self.reset()

    def reset(self) -> None:
        self._sent = self._queued = self._taken = self._read = 0
        self._length = self._block = self._flip = 0
        self._zero_due = False

    def drain(self) -> bool:
        """Write what the port will take. True when nothing is left."""
        if self._sent < self._queued:
            self._sent += self._port.write(self._out, self._sent, self._queued)
        return self._sent == self._queued

    def send(self, datagram: bytearray | bytes | memoryview) -> bool:
        """False if the port is still busy with earlier ones."""
        if self.drain():
            self._sent = self._queued = 0
        if self._queued + len(datagram) > _MAX_OUT:
            return False
        out = self._out
        data = bytes(datagram) + pack(">I", crc32(datagram))
        view = memoryview(data)
        out[self._queued] = 0
        to = self._queued + 1
        at = 0
        while at <= len(data):
            zero = data.find(b"\x00", at, at + 254)
            count = zero - at if zero >= 0 else min(254, len(data) - at)
            out[to] = count + 1
            out[to + 1 : to + 1 + count] = view[at : at + count]
            to += count + 1
            at += count + (count < 254)
        out[to] = 0
        self._queued = to + 1
        self.drain()
        return True

    def receive(self) -> bytes | None:
        """The next whole datagram, if one has come. Damaged ones are dropped."""
        for _ in range(_MAX_READS):
            if self._taken == self._read:
                self._taken = 0
                self._read = self._port.readinto(self._chunk)
                if not self._read:
                    break
            while self._taken < self._read:
                byte = self._chunk[self._taken]
                self._taken += 1
                if byte == _ESCAPE:
                    self._flip = 0x20
                elif byte:
                    self._decode(byte ^ self._flip)
                    self._flip = 0
                else:
                    datagram = self._finish()
                    if datagram is not None:
                        return datagram
        return None

    def _decode(self, byte: int) -> None:
        if self._block:
            self._block -= 1
        else:
            zero_due = self._zero_due
            self._block = max(0, byte - 1)
            self._zero_due = byte < 255
            if not zero_due:
                return
            byte = 0
        if self._length < _MAX_IN:
            self._in[self._length] = byte
            self._length += 1

    def _finish(self) -> bytes | None:
        end = self._length - 4
        self._length = self._block = self._flip = 0
        self._zero_due = False
        if end < 0:
            return None
        datagram = bytes(memoryview(self._in)[:end])
        return datagram if self._in[end : end + 4] == pack(">I", crc32(datagram)) else None
