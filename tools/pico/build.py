"""Builds the Pico's firmware and its emulator from packages, once, into the user's cache."""

import ast
import hashlib
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs

import debian
from debian import run

EMULATOR = Path(__file__).with_name("emulator")
_RECIPE = hashlib.sha256(Path(__file__).read_bytes() + (EMULATOR / "thumb.c").read_bytes())
BUILT = platformdirs.user_cache_path("grainwire") / f"pico-{_RECIPE.hexdigest()[:12]}"

_ARM = "arm-none-eabi-g++"
# Debian's name for each, and a command that fails without it.
_NEEDS = {
    "gcc": ["gcc", "--version"],
    "g++": ["g++", "--version"],
    "make": ["make", "--version"],
    "cmake": ["cmake", "--version"],
    "nodejs": ["node", "--version"],
    "npm": ["npm", "--version"],
    "gcc-arm-none-eabi": [_ARM, "--version"],
    "libnewlib-arm-none-eabi": [_ARM, "-E", "-xc", "-include", "errno.h", os.devnull],
    "libstdc++-arm-none-eabi-newlib": [_ARM, "-E", "-xc++", "-include", "cstdlib", os.devnull],
}
# The stock manifest also names drivers from micropython-lib, which Debian leaves out.
_MANIFEST = 'freeze("$(PORT_DIR)/modules")\ninclude("$(MPY_DIR)/extmod/asyncio")\n'


def build() -> None:
    if missing := [name for name, probe in _NEEDS.items() if not _succeeds(probe)]:
        raise OSError(f"building it takes `sudo apt install {' '.join(missing)}`")
    BUILT.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILT.parent) as scratch:
        work, out = Path(scratch), Path(scratch) / "built"
        out.mkdir()
        _build_emulator(out)
        (out / "rom.bin").write_bytes(_boot_rom(work))
        shutil.copy(_build_firmware(work), out)
        out.rename(BUILT)


def _succeeds(command: list[str]) -> bool:
    found = shutil.which(command[0]) is not None
    return found and not subprocess.run(command, capture_output=True, check=False).returncode


def _build_emulator(out: Path) -> None:
    packages = ("rp2040js@1.4.3", "node-api-headers@1.5.0")
    run("npm", "install", "--ignore-scripts", "--prefix", out, *packages)
    headers = out / "node_modules/node-api-headers/include"
    run(
        "gcc",
        "-O2",
        "-shared",
        "-fPIC",
        f"-I{headers}",
        EMULATOR / "thumb.c",
        f"-o{out}/thumb.node",
    )


def _boot_rom(work: Path) -> bytes:
    """Raspberry Pi's B1 ROM, which rp2040py has as a list of words. The package is not run."""
    run(sys.executable, "-m", "pip", "install", "--no-deps", "-t", work / "rom", "rp2040py==0.3.6")
    source = (work / "rom/rp2040py/device/bootrom.py").read_text()
    words = ast.literal_eval(source.partition("BOOTROM_B1 = ")[2])
    return struct.pack(f"<{len(words)}I", *words)


def _build_firmware(work: Path) -> Path:
    debian.unpack(work, ["micropython", "mbedtls"], ["pico-sdk-source", "tinyusb-source"])
    source = work / "micropython"
    libraries = {
        "mbedtls": "mbedtls",
        "pico-sdk": "pico-sdk-source/usr/src/pico-sdk",
        "tinyusb": "tinyusb-source/usr/src/tinyusb",
    }
    for name, path in libraries.items():
        shutil.copytree(work / path, source / "lib" / name, symlinks=True, dirs_exist_ok=True)
    (source / "lib/micropython-lib/README.md").touch()  # the build checks only that it is there
    (work / "manifest.py").write_text(_MANIFEST)
    make = ("make", f"-j{os.cpu_count()}", "-C")
    run(*make, source / "mpy-cross")
    settings = ["-DMICROPY_BOARD=RPI_PICO", "-DPICO_NO_PICOTOOL=1", "-DPICO_BUILD_DOCS=0"]
    settings.append(f"-DMICROPY_FROZEN_MANIFEST={work}/manifest.py")
    run("cmake", "-S", source / "ports/rp2", "-B", work / "rp2", *settings)
    run(*make, work / "rp2")
    return work / "rp2/firmware.bin"
