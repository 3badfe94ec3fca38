"""A board that shows up as a USB drive: CIRCUITPY, or a bootloader that takes UF2 files."""

import os
import re
import shutil
from pathlib import Path

import psutil

from ..oms.errors import GrainwireError
from .target import Runtime

CIRCUITPY = "boot_out.txt"
BOOTLOADER = "INFO_UF2.TXT"


def find_drive(marker: str) -> Path | None:
    """The mounted drive that has this file."""
    drives = [
        Path(partition.mountpoint)
        for partition in psutil.disk_partitions()
        if re.search("fat|msdos", partition.fstype, re.IGNORECASE)
        and os.path.exists(os.path.join(partition.mountpoint, marker))
    ]
    if len(drives) > 1:
        raise GrainwireError(f"name one of {', '.join(map(str, drives))} with --drive")
    return drives[0] if drives else None


class Drive:
    def __init__(self, root: Path) -> None:
        self._root = root

    def runtime(self) -> Runtime:
        banner = (self.read(CIRCUITPY) or b"").decode(errors="replace")
        found = re.search(r"CircuitPython (\d+)\.(\d+)\.(\d+)\S* on \S+; (.*\S)", banner)
        if not found:
            raise GrainwireError(f"{self._root} is not a CIRCUITPY drive: see its {CIRCUITPY}")
        return Runtime("circuitpython", tuple(map(int, found.groups()[:3])), found[4])

    def exists(self, path: str) -> bool:
        return (self._root / path).exists()

    def read(self, path: str) -> bytes | None:
        return (self._root / path).read_bytes() if self.exists(path) else None

    def write(self, path: str, data: bytes) -> None:
        (self._root / path).parent.mkdir(parents=True, exist_ok=True)
        with (self._root / path).open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def remove(self, path: str) -> None:
        if (self._root / path).is_dir():
            shutil.rmtree(self._root / path)
        else:
            (self._root / path).unlink(missing_ok=True)

    def rename(self, path: str, new_path: str) -> None:
        os.replace(self._root / path, self._root / new_path)
        if hasattr(os, "sync"):  # the board is reset next, and must find it there
            os.sync()
