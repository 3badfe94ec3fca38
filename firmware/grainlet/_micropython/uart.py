"""A UART on MicroPython."""

import machine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Port:
    def __init__(self, place: str, config: "dict[str, Any]") -> None:
        pins = {name: machine.Pin(config[name]) for name in ("tx", "rx") if name in config}
        # The transmit buffer holds a whole packet, and one is written only when it is empty.
        self._uart = machine.UART(
            int(place), baudrate=config["baud"], txbuf=1280, rxbuf=512, timeout=0, **pins
        )

    def open(self) -> None:
        pass

    close = lost = open

    def readinto(self, buffer: memoryview, at: int) -> int:
        waiting = self._uart.any()  # it would wait for any byte more that is asked of it
        return (waiting and self._uart.readinto(buffer[at : at + waiting])) or 0

    def write(self, buffer: bytearray, start: int, end: int) -> int:
        return (self._uart.txdone() and self._uart.write(buffer, start, end - start)) or 0
