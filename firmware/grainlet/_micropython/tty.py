"""A serial device's file, on MicroPython's Unix port. It is read as the console is."""

import select
import termios

from .usb import Port as Console

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Port(Console):
    def __init__(self, place: str, config: "dict[str, Any]") -> None:
        super().__init__(place, config)
        self._path = place
        self._baud = config["baud"]
        self._sink = None

    def open(self) -> None:
        file = open(self._path, "r+b")
        self._attach(file, file)
        termios.setraw(file.fileno())
        speed = getattr(termios, "B" + str(self._baud), None)
        if speed is not None:
            modes = termios.tcgetattr(file.fileno())
            modes[4] = modes[5] = speed
            termios.tcsetattr(file.fileno(), termios.TCSANOW, modes)
        self._writable: Any = select.poll()
        self._writable.register(file, select.POLLOUT)

    def close(self) -> None:
        file = self._sink
        self._sink = None
        if file:
            file.close()

    def write(self, buffer: bytearray, start: int, end: int) -> int:
        for _ in self._writable.ipoll(0):
            return super().write(buffer, start, end)
        return 0
