"""Serial ports on CPython, through pyserial, which Blinka installs."""

import os
from typing import Any

import serial


def has_dtls() -> bool:
    return False


class _Port:
    def __init__(self, path: str, baud: int) -> None:
        self._serial = serial.Serial(baudrate=baud, timeout=0, write_timeout=0.02)
        self._serial.port = path

    def open(self) -> None:
        self._serial.open()

    def close(self) -> None:
        self._serial.close()

    def lost(self) -> None:
        pass

    def readinto(self, buffer: memoryview, at: int) -> int:
        return int(self._serial.readinto(buffer[at:]))

    def write(self, buffer: bytearray, start: int, end: int) -> int:
        if os.name != "posix":
            return self._serial.write(buffer[start:end]) or 0
        try:  # pyserial's own write waits, or spins, when the port is full
            return os.write(self._serial.fileno(), buffer[start:end])
        except BlockingIOError:
            return 0


def make_port(kind: str, place: str, config: dict[str, Any]) -> _Port:
    if kind != "serial":
        raise ValueError("on CPython a serial link is serial:PATH")
    return _Port(place, config["baud"])
