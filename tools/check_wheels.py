"""Fails unless every dependency has a wheel for each of the supported ARM systems."""

import subprocess
import sys

from uv import find_uv_bin

# Each one's Python, and the newest wheels that its C library takes.
_SYSTEMS = {
    "JetPack 6": ("3.10", "manylinux_2_35"),
    "Raspberry Pi OS 12": ("3.11", "manylinux_2_36"),
    "Raspberry Pi OS 13": ("3.13", "manylinux_2_40"),
}
_EXTRAS = ("embeddings", "mcap", "notify", "ros", "tables")  # esptool is plain Python, as source


def main() -> None:
    for name, (python, tag) in _SYSTEMS.items():
        command = [find_uv_bin(), "pip", "compile", "-q", "pyproject.toml", "--only-binary=:all:"]
        command += [f"--python-version={python}", f"--python-platform=aarch64-{tag}"]
        command += [f"--extra={extra}" for extra in _EXTRAS]
        if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
            sys.exit(f"a dependency has no wheel for {name}")
        print(f"every dependency has a wheel for {name}")


main()
