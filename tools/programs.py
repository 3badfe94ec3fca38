"""The programs that tests and benchmarks run: where they are, and how `.tools` gets them.

MicroPython, mosquitto and PostgreSQL come from conda-forge. The 32-bit interpreters are built from
Debian's source package, where the machine has the compilers. What cannot be had is named and left
out.
"""

import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools"

_CONDA = {
    "micropython": ("micropython 1.29.*", "bin/micropython"),
    "micropython-1.28": ("micropython 1.28.*", "bin/micropython"),  # has no pre-shared keys
    "mosquitto": ("mosquitto", "sbin/mosquitto"),
    "postgres": ("postgresql 18.*; pgvector", "bin/postgres"),
}
_BUILT = {"micropython-32": "gcc-multilib", "cortex-m.elf": "gcc-arm-none-eabi, with newlib"}
_SOURCE = "pool/main/m/micropython/micropython_1.25.0+ds.orig.tar.xz"
_SOURCE_SHA256 = "7b25be99a502f070b2de81dafc08da7051d992325d6e67daa9045a918fffdbea"
_SINGLE_PRECISION = """
#define MICROPY_CONFIG_ROM_LEVEL (MICROPY_CONFIG_ROM_LEVEL_EXTRA_FEATURES)
#define MICROPY_FLOAT_IMPL (MICROPY_FLOAT_IMPL_FLOAT)
#include "variants/mpconfigvariant_common.h"
"""


def find(name: str) -> Path | None:
    own = TOOLS / name / _CONDA[name][1] if name in _CONDA else TOOLS / name
    if own.exists():
        return own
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


def _unpack_source(folder: Path) -> None:
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.run(query, capture_output=True, text=True, check=True).stdout.split()
    if not mirrors:
        raise OSError("apt knows no Debian mirror; try `apt-get update`")
    with urllib.request.urlopen(mirrors[0] + _SOURCE, timeout=120) as response:
        archive = response.read()
    if hashlib.sha256(archive).hexdigest() != _SOURCE_SHA256:
        raise OSError("the source package has another checksum")
    subprocess.run(["tar", "xJ", "--strip-components=1", "-C", folder], input=archive, check=True)


def _build(name: str) -> None:
    compiler = ["gcc", "-m32"] if name == "micropython-32" else ["arm-none-eabi-gcc"]
    probe = b"#include <errno.h>\n"
    try:
        subprocess.run([*compiler, "-E", "-"], input=probe, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        raise OSError(f"it is built with {_BUILT[name]}") from None
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch)
        _unpack_source(source)
        if name == "micropython-32":
            variant = source / "ports/unix/variants/single"
            variant.mkdir()
            (variant / "mpconfigvariant.h").write_text(_SINGLE_PRECISION)
            (variant / "mpconfigvariant.mk").touch()
            port, product = "unix", "micropython"
            settings = ["VARIANT=single", "MICROPY_FORCE_32BIT=1"]
            settings += [f"MICROPY_PY_{part}=0" for part in ("SSL", "FFI", "BTREE")]
        else:
            port, product = "qemu", "firmware.elf"
            # littlefs pulls in libgcc's unwind tables, for which the port's layout has no place.
            layout = source / "ports/qemu/mcu/arm/mps2.ld"
            layout.write_text("SECTIONS { /DISCARD/ : { *(.ARM.exidx*) } }\n" + layout.read_text())
            settings = ["BOARD=MPS2_AN385", "MICROPY_HEAP_SIZE=2500000", "MICROPY_VFS_LFS2=1"]
            settings += [
                "CFLAGS_EXTRA=-DMICROPY_EMIT_THUMB_ARMV7M=0 -DLFS2_NO_ASSERT '-Dmp_hal_time_ns()=0'"
            ]
        folder = source / "ports" / port
        make = ["make", f"-j{os.cpu_count()}", "BUILD=out", "FROZEN_MANIFEST=", *settings]
        result = subprocess.run(make, cwd=folder, capture_output=True, text=True, check=False)
        if result.returncode:
            raise OSError(f"the build failed: {result.stderr[-600:]}")
        shutil.copy(folder / "out" / product, TOOLS / name)


def main(names: list[str]) -> None:
    TOOLS.mkdir(exist_ok=True)
    for name in [*_CONDA, *_BUILT] if names == ["all"] else names:
        found = find(name)
        if found and found.is_relative_to(TOOLS):
            continue
        print(f"Getting {name} ...", flush=True)
        try:
            if name in _CONDA:
                asyncio.run(asyncio.wait_for(_install(name), 240))
            else:
                _build(name)
        except Exception as error:  # rattler's errors have no common class
            print(f"  going on without it: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
