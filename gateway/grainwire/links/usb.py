"""Serial ports on USB that may have a board behind them."""

import os
from contextlib import suppress
from pathlib import Path

from serial.tools import list_ports

# Raspberry Pi, Espressif, Adafruit and MicroPython itself; then the usual USB-to-UART bridges.
BOARD_VENDORS = (0x2E8A, 0x303A, 0x239A, 0xF055, 0x10C4, 0x1A86, 0x0403)


def board_ports() -> list[str]:
    return sorted(port.device for port in list_ports.comports() if port.vid in BOARD_VENDORS)


def console_ports() -> list[str]:
    """Without the second port that a CircuitPython board has for data."""
    data = {port.device for port in list_ports.comports() if "CDC2" in (port.interface or "")}
    return [path for path in board_ports() if path not in data]


def holders(path: str) -> set[int]:
    """The other processes that have a port open, as far as this user may see."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(os.readlink(handle) == path for handle in (process / "fd").iterdir()):
                found.add(int(process.name))
    return found - {os.getpid()}
