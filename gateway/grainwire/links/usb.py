"""Serial ports on USB that may have a board behind them."""

import os
from contextlib import suppress
from pathlib import Path

from serial.tools import list_ports

# Raspberry Pi, Espressif, Adafruit and MicroPython itself; then the usual USB-to-UART bridges.
BOARD_VENDORS = (0x2E8A, 0x303A, 0x239A, 0xF055, 0x10C4, 0x1A86, 0x0403)


def board_ports() -> list[str]:
    return sorted(port.device for port in list_ports.comports() if port.vid in BOARD_VENDORS)


def held_by_another_program(path: str) -> bool:
    """As far as this user may see. Reading such a port would steal that program's bytes."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            mine = process.name == str(os.getpid())
            if not mine and any(os.readlink(fd) == path for fd in (process / "fd").iterdir()):
                return True
    return False
