"""Packages of Debian 13, through an apt configuration of our own. The host's is left as it is."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

_RELEASE = "trixie"
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def run(*command: object, cwd: Path | None = None) -> str:
    """A step of a build. A failure raises OSError, with the end of what it printed."""
    words = list(map(str, command))
    result = subprocess.run(words, cwd=cwd, capture_output=True, text=True, check=False)
    if result.returncode:
        raise OSError(f"{words[0]} failed: {(result.stdout + result.stderr)[-600:]}")
    return result.stdout


def _mirror() -> str:
    if not (shutil.which("apt-get") and _KEYRING.exists()):
        raise OSError("its source comes from Debian, which takes apt and debian-archive-keyring")
    known = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if mirror := os.environ.get("DEBIAN_MIRROR") or next(iter(known), None):
        return mirror
    raise OSError("apt knows no Debian mirror: run `apt-get update`, or set DEBIAN_MIRROR")


def unpack(folder: Path, sources: Sequence[str], binaries: Sequence[str] = ()) -> None:
    """Each package goes to `folder/NAME`. A source is as its makers released it."""
    with tempfile.TemporaryDirectory() as scratch:
        apt = Path(scratch)
        for name in ("lists/partial", "cache/archives/partial", "none"):
            (apt / name).mkdir(parents=True)
        line = f"[signed-by={_KEYRING}] {_mirror()} {_RELEASE} main\n"
        (apt / "sources.list").write_text(f"deb-src {line}" + f"deb {line}" * bool(binaries))
        places = {
            "Dir::Etc::sourcelist": apt / "sources.list",
            "Dir::Etc::sourceparts": apt / "none",
            "Dir::State::lists": apt / "lists",
            "Dir::Cache": apt / "cache",
        }
        apt_get = ["apt-get", "-qq", *(f"-o{name}={path}" for name, path in places.items())]
        run(*apt_get, "update")
        for name in sources:
            run(*apt_get, "source", "--download-only", name, cwd=apt)
            (folder / name).mkdir()
            (archive,) = (p for p in apt.glob(f"{name}_*.orig.tar.*") if p.suffix != ".asc")
            run("tar", "xf", archive, "--strip-components=1", "-C", folder / name)
        for name in binaries:
            run(*apt_get, "download", name, cwd=apt)
            run("dpkg-deb", "-x", *apt.glob(f"{name}_*.deb"), folder / name)
