"""Fails unless every dependency resolves to a wheel for a Jetson: aarch64, Python 3.10."""

import subprocess
import sys
import tempfile
from importlib.metadata import requires

from packaging.requirements import Requirement

_GLIBC_MINOR = 35  # Ubuntu 22.04, which JetPack 6 is
_EXTRAS = ("embeddings", "mcap", "tables")  # those that run on a gateway


def _applies(wanted: Requirement) -> bool:
    settings = ({"extra": extra, "python_version": "3.10"} for extra in _EXTRAS)
    return not wanted.marker or any(map(wanted.marker.evaluate, settings))


def main() -> int:
    wanted = [Requirement(line) for line in requires("grainwire") or ()]
    names = [str(r).partition(";")[0] for r in wanted if _applies(r)]
    platforms = [
        "manylinux2014",
        *(f"manylinux_2_{minor}" for minor in range(17, _GLIBC_MINOR + 1)),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "pip", "download", "-q", "--dest", scratch]
        command += ["--only-binary=:all:", "--python-version=3.10"]
        command += [f"--platform={platform}_aarch64" for platform in platforms]
        result = subprocess.run([*command, *names], capture_output=True, text=True, check=False)
    print(result.stderr if result.returncode else f"{len(names)} dependencies resolve for aarch64")
    return result.returncode


sys.exit(main())
