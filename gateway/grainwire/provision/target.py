"""What `flash` needs to know of a board, and to do to it."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Runtime:
    name: str  # micropython or circuitpython
    version: tuple[int, ...]
    machine: str
    platform: str = ""
    mpy: int = 0  # `sys.implementation._mpy`: the format of compiled code, and the architecture
    has_wifi: bool = True
    has_dtls: bool = False
    has_sha256: bool = False
    library_folder: str = "lib"
    has_usb: bool = True  # some CircuitPython boards have only a console for text
    has_data_port: bool = False  # a second one on USB, which CircuitPython's boot.py has asked for

    @property
    def circuitpython(self) -> bool:
        return self.name == "circuitpython"

    def __str__(self) -> str:
        name = "CircuitPython" if self.circuitpython else "MicroPython"
        return f"{name} {'.'.join(map(str, self.version))} on {self.machine}"


class Target(Protocol):
    """A board's files. Paths are relative to its root."""

    def exists(self, path: str) -> bool: ...

    def read(self, path: str) -> bytes | None: ...

    def write(self, path: str, data: bytes) -> None:
        """Makes the folders on the way."""

    def remove(self, path: str) -> None:
        """A file or a whole folder, if it is there."""

    def rename(self, path: str, new_path: str) -> None: ...
