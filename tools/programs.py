"""The programs that tests and benchmarks run: where they are, and how `.tools` gets them.

MicroPython, mosquitto, PostgreSQL and other Pythons come from conda-forge. The 32-bit interpreter
and the Pico's firmware are built from Debian's packages, where the machine has the compilers. What
cannot be had is named and left out.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import debian
import pico.build

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools"

_FOR_TESTS = {
    "micropython": ("micropython 1.29.*", "bin/micropython"),
    "micropython-1.28": ("micropython 1.28.*", "bin/micropython"),  # has no pre-shared keys
    "mosquitto": ("mosquitto", "sbin/mosquitto"),
    "postgres": ("postgresql 18.*; pgvector", "bin/postgres"),
}
_PYTHONS = {f"python-{number}": (f"python {number}.*", "bin/python") for number in ("3.10", "3.15")}
_CONDA = _FOR_TESTS | _PYTHONS
_SINGLE_PRECISION = """
#define MICROPY_CONFIG_ROM_LEVEL (MICROPY_CONFIG_ROM_LEVEL_EXTRA_FEATURES)
#define MICROPY_FLOAT_IMPL (MICROPY_FLOAT_IMPL_FLOAT)
#include "variants/mpconfigvariant_common.h"
"""


def _own(name: str) -> Path:
    if name in _CONDA:
        return TOOLS / name / _CONDA[name][1]
    return pico.build.BUILT if name == "pico" else TOOLS / name


def find(name: str) -> Path | None:
    if _own(name).exists():
        return _own(name)
    if name in _BUILDS:  # the system's `pico` is an editor
        return None
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return Path(found) if found else None


def require(name: str) -> Path:
    return find(name) or sys.exit(f"this needs {name}, which could not be installed")


async def _install(name: str) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(
        ["conda-forge"], _CONDA[name][0].split("; "), virtual_packages=VirtualPackage.detect()
    )
    await install(records, TOOLS / name, show_progress=False)


def install_again(prefix: Path, other: Path) -> None:
    """The same packages in another place. A copy would not do: they know where they are."""
    from rattler import PrefixRecord, install

    records = [PrefixRecord.from_path(path) for path in (prefix / "conda-meta").glob("*.json")]
    asyncio.run(install(list(records), other, show_progress=False))


def _build_32_bits() -> None:
    probe = b"#include <errno.h>\n"
    try:
        subprocess.run(["gcc", "-m32", "-E", "-"], input=probe, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        raise OSError("building it takes `sudo apt install gcc-multilib make`") from None
    with tempfile.TemporaryDirectory() as scratch:
        debian.unpack(Path(scratch), ["micropython"])
        port = Path(scratch) / "micropython/ports/unix"
        variant = port / "variants/single"
        variant.mkdir()
        (variant / "mpconfigvariant.h").write_text(_SINGLE_PRECISION)
        (variant / "mpconfigvariant.mk").touch()
        settings = ["BUILD=out", "FROZEN_MANIFEST=", "VARIANT=single", "MICROPY_FORCE_32BIT=1"]
        settings += [f"MICROPY_PY_{part}=0" for part in ("SSL", "FFI", "BTREE")]
        debian.run("make", f"-j{os.cpu_count()}", *settings, cwd=port)
        shutil.copy(port / "out/micropython", TOOLS / "micropython-32")


_BUILDS = {"micropython-32": _build_32_bits, "pico": pico.build.build}


def main(names: list[str]) -> None:
    TOOLS.mkdir(exist_ok=True)
    for name in [*_FOR_TESTS, *_BUILDS] if names == ["all"] else names:
        if _own(name).exists():
            continue
        print(f"Getting {name} ..." if name in _CONDA else f"Building {name}, once ...", flush=True)
        try:
            if name in _CONDA:
                asyncio.run(asyncio.wait_for(_install(name), 240))
            else:
                _BUILDS[name]()
        except Exception as error:  # rattler's errors have no common class
            print(f"  going on without it: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
    sys.stdout.flush()
    os._exit(0)  # a thread of rattler's that wakes while Python shuts down aborts the process
