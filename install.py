"""Installs Grainwire from this folder, or upgrades it. It needs only Python.

python3 install.py [EXTRA ...]

It goes into a virtual environment of its own under ~/.local, or for root under /opt.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

# Before the annotations below, which an older Python cannot evaluate.
if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit(f"Grainwire needs Python 3.10 or later, and this is {platform.python_version()}.")

ROOT = Path(__file__).resolve().parent
EXTRAS = ("embeddings", "esp", "mcap", "notify", "ros", "tables")
_PROCESSORS = ("aarch64", "arm64", "x86_64", "amd64")
_NEVER_IMPORTED = ("pip", "pygments", "rich", "numpy/distutils", "numpy/f2py")
# 40 MB that nothing needs. NumPy itself imports from its tests folders, so those stay.
_UNUSED = (
    "numpy/**/tests/data",
    "numpy/**/tests/**/test_*",
    "zstandard/_cffi.*",  # its second build, for PyPy
    *(f"{name}/**/__pycache__" for name in _NEVER_IMPORTED),
)


def check_processor() -> None:
    if sys.maxsize < 2**32:  # a Pi's kernel may be 64-bit under a 32-bit system
        sys.exit(
            "Grainwire needs a 64-bit system, since some of its dependencies have no 32-bit build."
            " On a Pi 3, Zero 2 or later, write Raspberry Pi OS (64-bit) to the card."
        )
    if platform.machine().lower() not in _PROCESSORS:
        sys.exit(f"Grainwire needs an ARM or x86-64 processor, and this is {platform.machine()}.")


def _packages(environment: Path) -> Path:
    places = {"base": str(environment), "platbase": str(environment)}
    return Path(sysconfig.get_path("purelib", "nt" if os.name == "nt" else "posix_prefix", places))


def _step(*command: object, cwd: str | None = None) -> None:
    words = list(map(str, command))
    result = subprocess.run(words, cwd=cwd, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{result.stdout}{result.stderr}\n{words[0]} failed, for the reason above.")


def _pip_wheel(scratch: str) -> Path:
    """Python's own copy. Debian and Ubuntu leave that out, but any user may fetch it with apt."""
    own = Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
    if wheels := sorted(Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or own).glob("pip-*.whl")):
        return wheels[-1]
    if not shutil.which("apt-get"):
        sys.exit("This Python has no ensurepip module: install the system's package for it.")
    print("Fetching pip, which this Python lacks ...", flush=True)
    Path(scratch, "partial").mkdir()
    # The system's package lists may be stale, and only root can renew them.
    apt_get = ["apt-get", "-qq", f"-oDir::State::lists={scratch}", f"-oDir::Cache={scratch}"]
    # One source that is out of reach fails the update, which matters only if the download fails.
    subprocess.run([*apt_get, "update"], stdout=subprocess.DEVNULL)
    _step(*apt_get, "download", "python3-pip-whl", cwd=scratch)
    _step("dpkg-deb", "-x", *Path(scratch).glob("*.deb"), scratch)
    return next(Path(scratch).glob("usr/share/python-wheels/pip-*.whl"))


def make_environment(environment: Path) -> Path:
    """Returns its Python, which has pip. One that another Python version made is made anew."""
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (python.exists() and (_packages(environment) / "pip").exists()):
        with tempfile.TemporaryDirectory() as scratch:
            wheel = _pip_wheel(scratch)
            venv.create(environment, clear=True, symlinks=os.name != "nt")
            _step(python, "-I", wheel / "pip", "install", "--no-index", "--no-compile", wheel)
    return python


def _install(environment: Path, asked: list[str]) -> None:
    record = environment / "extras.txt"
    extras = sorted({*asked, *(record.read_text().split() if record.exists() else ())})
    python = make_environment(environment)
    wanted = f"{ROOT}[{','.join(extras)}]" if extras else str(ROOT)
    # Isolated, or pip would count on what PYTHONPATH has, such as ROS 2's packages.
    pip = [str(python), "-I", "-m", "pip", "--disable-pip-version-check", "--no-cache-dir"]
    upgrade = ["install", "--upgrade", "--upgrade-strategy=eager", "--prefer-binary", wanted]
    if subprocess.run([*pip, *upgrade]).returncode:
        sys.exit("pip could not install Grainwire, for the reason above.")
    record.write_text("\n".join(extras))
    for path in [path for pattern in _UNUSED for path in _packages(environment).glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("extras", nargs="*", metavar="EXTRA", help=f"any of {', '.join(EXTRAS)}")
    extras = parser.parse_args().extras
    if unknown := set(extras) - set(EXTRAS):
        parser.error(f"there is no extra {min(unknown)}: they are {', '.join(EXTRAS)}")
    if sys.platform == "win32":
        sys.exit("Grainwire does not support Windows itself: install it in WSL.")
    check_processor()
    if sys.version_info >= (3, 15) and not shutil.which("cc"):
        sys.exit("On Python 3.15 and later, Grainwire's dependency simsimd needs a C compiler.")
    if os.geteuid() == 0:
        os.umask(0o022)  # every user may run it
        environment, command = Path("/opt/grainwire"), Path("/usr/local/bin/grainwire")
    else:
        local = Path.home() / ".local"
        environment, command = local / "lib/grainwire", local / "bin/grainwire"
    print(f"Installing Grainwire in {environment} ...", flush=True)
    _install(environment, extras)
    command.parent.mkdir(parents=True, exist_ok=True)
    command.unlink(missing_ok=True)
    command.symlink_to(environment / "bin/grainwire")
    version = subprocess.check_output([command, "--version"], text=True).strip()
    print(f"\nInstalled {version} as {command}. Try `grainwire demo`.")
    if shutil.which("grainwire") != str(command):
        print("This terminal will find it once you have run:")
        print(f'  export PATH="{command.parent}:$PATH"')
    if Path("/etc/systemd/system/grainwire.service").exists():
        print("The service runs the earlier version until `sudo systemctl restart grainwire`.")


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"Grainwire could not be installed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
