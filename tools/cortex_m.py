"""Runs MicroPython code on an emulated Cortex-M that emits only the RP2040's instructions."""

import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from mpremote.romfs import VfsRomWriter

from grainwire.provision.library import compile_module

_ROM_ADDRESS = 0x300000
_TIMEOUT_S = 150


def modules(folder: Path, architecture: str = "armv6m") -> dict[str, bytes]:
    """Every module below a folder, compiled, by its path on the board."""
    return {
        path.relative_to(folder).with_suffix(".mpy").as_posix(): compile_module(path, architecture)
        for path in folder.rglob("*.py")
        if "_cpython" not in path.parts
    }


def _add(rom: VfsRomWriter, files: Mapping[str, bytes]) -> None:
    for name in sorted({path.partition("/")[0] for path in files}):
        if name in files:
            rom.mkfile(name, files[name])
        else:
            rom.opendir(name)
            start = name + "/"
            _add(rom, {p.removeprefix(start): d for p, d in files.items() if p.startswith(start)})
            rom.closedir()


def rom_image(files: Mapping[str, bytes]) -> bytes:
    rom = VfsRomWriter()
    _add(rom, files)
    return bytes(rom.finalise())


def run(firmware: Path, files: Mapping[str, bytes], statement: str, counted: bool = False) -> str:
    """What the statement prints, with `files` at /rom and on the import path.

    When `counted`, the chip's timers advance by one nanosecond for each instruction.
    """
    image = rom_image(files)
    memory = f"memoryview(uctypes.bytearray_at({_ROM_ADDRESS}, {len(image)}))"
    lines = [
        "import machine, sys, uctypes, vfs",
        f"vfs.mount(vfs.VfsRom({memory}), '/rom'); sys.path.append('/rom')",
        statement,
        "machine.reset()",
    ]
    with tempfile.NamedTemporaryFile() as file:
        file.write(image)
        file.flush()
        command = ["qemu-system-arm", "-machine", "mps2-an385", "-nographic", "-monitor", "null"]
        command += ["-semihosting", "-serial", "stdio", "-kernel", str(firmware)]
        command += ["-device", f"loader,file={file.name},addr={_ROM_ADDRESS}"]
        command += ["-icount", "shift=0"] if counted else []
        typed = "\r" * 8 + "\r".join(lines) + "\r"  # the first keys may come before it listens
        result = subprocess.run(
            command, input=typed.encode(), capture_output=True, timeout=_TIMEOUT_S, check=True
        )
    return result.stdout.decode(errors="replace")
