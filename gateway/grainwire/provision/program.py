"""The program that a board runs: a ready one from `boards/`, or the user's own."""

import hashlib
import re
import unicodedata
from pathlib import Path

from grainlet_trial import PROGRAM, STARTER

from ..exchange.text import decoded
from ..oms.errors import GrainwireError, brief
from . import library
from .target import Runtime, Target

_INSTALLED = Path(__file__).with_name("boards")
BOARDS = _INSTALLED if _INSTALLED.exists() else Path(__file__).parents[3] / "boards"
_SAME_AS = dict.fromkeys(("pico-w", "pico-2", "pico-2-w"), "pico")
_RECEIPT = "grainlet.program"  # on the board: the digests of programs that we put there
_MAX_BYTES = 1 << 18
_DATA_PORT = b"import usb_cdc\n\nusb_cdc.enable(console=True, data=True)\n"


def check_board_name(name: str) -> str:
    known = sorted(
        {path.parent.name for path in BOARDS.glob("*/main.py")} - {"linux"} | {*_SAME_AS}
    )
    for candidate in known:
        if re.sub("[-_ ]", "", name.lower()) == candidate.replace("-", ""):
            return _SAME_AS.get(candidate, candidate)
    raise GrainwireError(f"{brief(name)} is not a board: use one of {', '.join(known)}")


def board_folder(runtime: Runtime, name: str | None) -> Path:
    if runtime.circuitpython:
        return BOARDS / "circuitpython"
    chip = runtime.machine.upper().replace("-", "").rpartition(" ")[2]
    by_chip = {"ESP32": "esp32", "ESP32S3": "esp32-s3", "ESP32C3": "esp32-c3"}
    return BOARDS / (
        name or ("pico" if runtime.platform == "rp2" else by_chip.get(chip, "generic"))
    )


def read_source(path: Path) -> bytes:
    source = read_unchecked(path)
    check_syntax(path.name, source)
    return source


def check_syntax(name: str, source: bytes) -> None:
    library.compile_module(name, source, "armv7m")


def read_unchecked(path: Path) -> bytes:
    """As a board needs it: UTF-8, with no byte-order mark, and NFC, which it cannot make itself."""
    if path.stat().st_size > _MAX_BYTES:
        raise GrainwireError(f"{path} is over {_MAX_BYTES // 1024} KB, too large for a board")
    data = path.read_bytes()
    if not data.strip():
        raise GrainwireError(f"{path} is empty")
    try:
        return unicodedata.normalize("NFC", decoded(data)).encode()
    except GrainwireError as error:
        raise GrainwireError(f"{path}, {error}") from None


class Program:
    """Decides, before anything is written, what the board will run."""

    def __init__(self, target: Target, runtime: Runtime, given: bytes | None, folder: Path) -> None:
        self._target = target
        self._folder = folder
        self._runtime = runtime
        names = ("code.py", "main.py") if runtime.circuitpython else ("main.py",)
        present = [(name, source) for name in names if (source := target.read(name)) is not None]
        self._first, self._present = present[0] if present else (names[0], b"")
        self._has_starter = b"grainlet_start" in self._present
        self.name = PROGRAM if self._has_starter else self._first
        if self._has_starter:
            self._present = target.read(PROGRAM) or b""
        blank = self._present.strip() in (b"", b'print("Hello World!")')  # CircuitPython's own
        receipt = target.read(_RECEIPT) or b""
        self._is_ours = blank or _digest(self._present) in receipt.split()
        self.source = given or ((folder / "main.py").read_bytes() if blank else self._present)
        self.changes = self.source != self._present
        self.replaces_the_users = self.changes and not self._is_ours
        # A main.py that the user copied there stays where they will look for it.
        self.is_started_by_us = self._has_starter or self._is_ours or given is not None

    def install(self) -> None:
        target = self._target
        pins = self._folder / "board_pins.py"
        pins_path = f"{self._runtime.library_folder}/{pins.name}"
        if b"board_pins" in self.source and pins.exists() and not target.read(pins_path):
            replace(target, pins_path, pins.read_bytes())
        if self.replaces_the_users:
            replace(target, f"{self.name}.bak", self._present)
        if self.changes or (self.is_started_by_us and not self._has_starter):
            # First, and with both: after a cut, either may be on the board.
            ours = [self.source, self._present] if self._is_ours else [self.source]
            replace(target, _RECEIPT, b" ".join(map(_digest, ours)))
            replace(target, PROGRAM, self.source)
        if self.is_started_by_us and not self._has_starter:
            replace(target, self._first, STARTER)


def leave_safe_mode(target: Target, runtime: Runtime) -> None:
    """An ESP32-S2 or S3 has no room for the second USB port that the first release turned on."""
    present = target.read("boot.py") or b""
    if "ESP32" in runtime.machine.upper() and _DATA_PORT in present:
        replace(target, "boot.py", present.replace(_DATA_PORT, b""))


def replace(target: Target, path: str, data: bytes) -> None:
    """A cable pulled half-way leaves the old file."""
    target.write(f"{path}.new", data)
    target.rename(f"{path}.new", path)


def _digest(source: bytes) -> bytes:
    return hashlib.sha256(source).hexdigest().encode()
