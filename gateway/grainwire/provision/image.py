"""Writing a MicroPython image: a .bin through esptool, or a .uf2 to the bootloader's drive.

MicroPython's own files stay. What other firmware has left in their place is erased.
"""

import errno
import importlib.util
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from ..oms.errors import GrainwireError
from .drive import BOOTLOADER, Drive, find_drive
from .repl import Repl

_MAX_BYTES = 32 << 20
_UF2_MAGIC = b"UF2\nWQ]\x9e"
_ESP_MAGIC = 0xE9
# By the chip id in the image's header. Other chips boot from the start of the flash.
_ESP_OFFSETS = {0: 0x1000, 2: 0x1000, 18: 0x2000, 23: 0x2000}  # ESP32, S2, P4, C5
_PARTITION_TABLE_AT = 0x8000
_PARTITION_MAGIC = b"\xaa\x50"
_PARTITION = struct.Struct("<4xII16s4x")  # its start, its size and its label
_BLOCK = 4096
_DRIVE_S = 20


def is_uf2(image: Path) -> bool:
    with image.open("rb") as file:
        return file.read(8) == _UF2_MAGIC


def write_image(image: Path, port: str | None, drive: Path | None) -> None:
    """MicroPython's files on the board are left as they are."""
    if image.stat().st_size > _MAX_BYTES:
        raise GrainwireError(f"{image} is too large to be a board's firmware")
    if is_uf2(image):
        _write_uf2(image, port, drive)
        return
    data = image.read_bytes()
    offset = _esp_offset(image, data)
    if port is None:
        raise GrainwireError("no board was found on USB: name its port with --port")
    if importlib.util.find_spec("esptool") is None:
        raise GrainwireError(
            "writing a .bin needs esptool, from the `esp` extra:"
            " run `python3 install.py esp` in Grainwire's folder"
        )
    files_at = hex(_files_at(data[_PARTITION_TABLE_AT - offset :]))
    with tempfile.TemporaryDirectory() as scratch:
        start = Path(scratch, "start.bin")
        _esptool(port, "no-reset", "read-flash", files_at, 2 * _BLOCK, start)
        pieces: list[object] = [hex(offset), image.resolve()]
        if not _is_a_file_system(start.read_bytes()):
            # MicroPython formats only what is blank, and calls anything else corrupted, for ever.
            start.write_bytes(b"\xff" * 2 * _BLOCK)
            pieces += [files_at, start]
        # A chip that was put in download mode by its button stays there after a reset by RTS.
        _esptool(port, "watchdog-reset", "write-flash", *pieces)


def _esptool(port: str, after: str, *words: object) -> None:
    command = [
        sys.executable,
        "-m",
        "esptool",
        "--port",
        port,
        "--baud",
        "460800",
        "--after",
        after,
    ]
    if subprocess.run([*command, *map(str, words)], stderr=subprocess.STDOUT).returncode:
        raise GrainwireError(
            "esptool failed, as it says above: hold BOOT while you plug the board in"
        )


def _esp_offset(image: Path, data: bytes) -> int:
    if len(data) < 24 or data[0] != _ESP_MAGIC:
        raise GrainwireError(f"{image} is neither a UF2 file nor an ESP32 image")
    offset = _ESP_OFFSETS.get(struct.unpack_from("<H", data, 12)[0], 0)
    table = data[_PARTITION_TABLE_AT - offset :]
    if not table.startswith(_PARTITION_MAGIC) or len(table) < _PARTITION.size:
        raise GrainwireError(f"{image} has no bootloader: take the .bin, not the .app-bin")
    return offset


def _files_at(table: bytes) -> int:
    """Where MicroPython keeps its files: in the partition for them, or else after the last."""
    end = 0
    while table.startswith(_PARTITION_MAGIC) and len(table) >= _PARTITION.size:
        start, size, label = _PARTITION.unpack_from(table)
        if label.rstrip(b"\0") in (b"vfs", b"ffat"):
            return int(start)
        end = max(end, start + size)
        table = table[_PARTITION.size : _BLOCK]
    return end


def _is_a_file_system(start: bytes) -> bool:
    """littlefs names itself in either of its first two blocks, and FAT in its first sector."""
    return b"littlefs" in start or (start[510:512] == b"\x55\xaa" and b"FAT" in start[:512])


def _write_uf2(image: Path, port: str | None, drive: Path | None) -> None:
    def mounted() -> Path | None:
        if drive:
            return drive if (drive / BOOTLOADER).exists() else None
        return find_drive(BOOTLOADER)

    if port and not mounted():
        with suppress(GrainwireError), closing(Repl(port)) as repl:
            repl.interrupt()
            repl.leave_with("import machine; machine.bootloader()")
            deadline = time.monotonic() + _DRIVE_S
            while not mounted() and time.monotonic() < deadline:
                time.sleep(0.2)
    root = mounted()
    if root is None:
        raise GrainwireError(
            "no bootloader drive is mounted: hold BOOTSEL while you plug the board in,"
            " mount the drive that appears, and name it with --drive"
        )
    try:
        Drive(root).write("firmware.uf2", image.read_bytes())
    except OSError as error:
        if error.errno not in (errno.EIO, errno.ENODEV):  # it leaves as the last block lands
            raise
