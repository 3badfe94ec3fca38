"""MicroPython's console, which the link shares with the REPL and with `print`."""

import os
import select
import sys
from io import BytesIO

from .._runtime import TICKS, const, system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FILLER = b"\x01"  # the gateway escapes this byte
_BURST = const(160)  # an ack, with room to spare
# An ESP32 also sends its console out of a UART at 115200 baud, and waits for that. So there a
# long packet goes in pieces of at most 14 ms, over several polls if need be.
_PIECE = const(160)
_PIECES_MS = const(5)
_WHOLE_MS = const(60000)


class Port:
    """A read blocks until it has all that it asked for, so each one is polled for first."""

    def __init__(self, _place: str, _config: object) -> None:
        self._lost_at: int | None = None
        self._byte = bytearray(1)
        self._fillers = _FILLER * _BURST if system.RP2 and hasattr(os, "dupterm") else b""

    def open(self) -> None:
        self._attach(sys.stdin.buffer, sys.stdout.buffer)

    def _attach(self, source: "Any", sink: "Any") -> None:
        self._poller: Any = select.poll()
        self._poller.register(source, select.POLLIN)
        self._source = source
        self._sink = sink

    def close(self) -> None:
        pass

    def lost(self) -> None:
        """What the program prints between two pieces spoils the packet: send whole ones now."""
        self._lost_at = system.ticks_ms()

    def _readable(self) -> bool:
        for _ in self._poller.ipoll(0):
            return True
        return False

    def readinto(self, buffer: memoryview, at: int) -> int:
        if self._fillers:
            return self._read_burst(buffer[at : at + _BURST]) if self._readable() else 0
        count = 0
        while count < _BURST and at + count < len(buffer) and self._readable():
            if not self._source.readinto(self._byte):
                raise OSError("the serial port has closed")
            buffer[at + count] = self._byte[0]
            count += 1
        return count

    def _read_burst(self, buffer: memoryview) -> int:
        """Polling for each byte would be half of all that an ack costs a Pico.

        When rp2's console has no byte it takes one from `dupterm`, so with fillers there a read
        cannot block. No callback or Ctrl-C can come between these calls, as there is no branch.
        """
        terminal = os.dupterm(BytesIO(self._fillers))
        self._source.readinto(buffer)
        os.dupterm(terminal)
        data = bytes(buffer).rstrip(_FILLER).replace(_FILLER, b"")
        buffer[: len(data)] = data
        return len(data)

    def write(self, buffer: bytearray, start: int, end: int) -> int:
        if system.ESP32:
            return self._write_pieces(buffer, start, end)
        return self._sink.write(buffer, start, end - start) or 0

    def _write_pieces(self, buffer: bytearray, start: int, end: int) -> int:
        began = system.ticks_ms()
        whole = self._lost_at is not None and (began - self._lost_at) & TICKS < _WHOLE_MS
        at = start
        while at < end and (whole or (system.ticks_ms() - began) & TICKS < _PIECES_MS):
            count = self._sink.write(buffer, at, min(end - at, _PIECE))
            if not count:
                break
            at += count
        return at - start
