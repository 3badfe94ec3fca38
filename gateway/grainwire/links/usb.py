"""Serial ports on USB that may have a board behind them."""

import os
from contextlib import suppress
from pathlib import Path

from serial.tools import list_ports

BOARD_VENDORS = (
    *(0x2E8A, 0x303A, 0x239A, 0xF055),  # Raspberry Pi, Espressif, Adafruit, MicroPython
    *(0x1B4F, 0x2886, 0x2341),  # SparkFun, Seeed, Arduino
    *(0x1209, 0x04D8),  # pid.codes and Microchip, which lend their ids to small makers
    *(0x10C4, 0x1A86, 0x0403),  # the usual USB-to-UART bridges
)


def board_ports() -> list[str]:
    return sorted(port.device for port in list_ports.comports() if port.vid in BOARD_VENDORS)


def console_ports() -> list[str]:
    """Without the second port that a CircuitPython board may have for data."""
    return [path for path in board_ports() if console_and_data(path)[0] == path]


def console_and_data(path: str) -> tuple[str, str | None]:
    """The two ports of the CircuitPython board that has this one. Any other is its own console."""
    ports = list_ports.comports()
    this = next((port for port in ports if port.device == os.path.realpath(path)), None)
    if this is None or not this.serial_number:
        return path, None
    board = (this.vid, this.pid, this.serial_number)
    siblings = [port for port in ports if (port.vid, port.pid, port.serial_number) == board]
    data = [port.device for port in siblings if "CDC2" in (port.interface or "")]
    consoles = [port.device for port in siblings if port.device not in data]
    if this.device in data and consoles:
        return consoles[0], path
    return path, next(iter(data), None)


def holders(path: str) -> set[int]:
    """The other processes that have a port open, as far as this user may see."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(os.readlink(handle) == path for handle in (process / "fd").iterdir()):
                found.add(int(process.name))
    return found - {os.getpid()}
