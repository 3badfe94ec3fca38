"""Sets up what a task needs, inside the checkout, and runs it. Needs only Python 3.10.

python3 tools/dev.py demo [--seconds N]     simulated boards and a gateway
python3 tools/dev.py demo pico              an emulated Pico, flashed and read over USB
python3 tools/dev.py test [PYTEST ARGS]     the tests
python3 tools/dev.py lint                   ruff, mypy, and the direction of imports
python3 tools/dev.py wheels                 does every dependency have an aarch64 wheel?
python3 tools/dev.py versions [--quick]     the tests on the oldest and the newest versions
python3 tools/dev.py programs NAME ...      only get the programs that the tests run
python3 tools/dev.py bench [NAME ...]       speed and size, beside the peers
python3 tools/dev.py harness ...            the memory's evaluation
python3 tools/dev.py simulate [--seeds N]   faults on virtual time
python3 tools/dev.py cuts [--sample N]      a power cut in each of a Pico's flash operations
python3 tools/dev.py damage [--flips N]     each page of a store damaged, read and repaired
python3 tools/dev.py soak                   200 boards, with real processes killed
python3 tools/dev.py fuzz [NAME ...]        the parsers, under atheris
python3 tools/dev.py freeze COMMIT          a release's stored formats, as fixtures for the tests
"""

import hashlib
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT))

from install import check_processor, make_environment  # noqa: E402

VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(BIN / "python")

# For each task: the extras and the programs that it needs, and the commands that it runs.
TASKS: dict[str, tuple[str, list[str], list[list[str]]]] = {
    "demo": ("setup", ["micropython"], [["-m", "grainwire", "demo"]]),
    "demo pico": ("setup", ["pico"], [["-m", "pico.demo"]]),
    "test": (
        "dev",
        ["all"],
        [["-m", "pytest", "-q", "-n", str(min(4, 1 + (os.cpu_count() or 1)))]],
    ),
    "lint": (
        "dev",
        [],
        [
            ["-m", "ruff", "check"],
            ["-m", "ruff", "format", "--check"],
            ["-m", "mypy"],
            ["-c", "from importlinter.cli import lint_imports_command as run; run()", "--no-cache"],
        ],
    ),
    "wheels": ("dev", [], [["-m", "check_wheels"]]),
    "versions": ("dev", ["all"], [["-m", "versions"]]),
    "versions --quick": (
        "dev",
        ["micropython", "mosquitto", "postgres"],
        [["-m", "versions", "--quick"]],
    ),
    "programs": ("dev", [], [["-m", "programs"]]),
    "bench": ("dev", ["all"], [["-m", "bench"]]),
    "harness": ("embeddings,harness", [], [["-m", "harness"]]),
    "simulate": ("dev", [], [["-m", "simulator"]]),
    "cuts": ("setup", ["pico"], [["-m", "pico.cuts"]]),
    "damage": ("dev", [], [["-m", "damage"]]),
    "soak": ("dev", ["mosquitto"], [["-m", "soak"]]),
    "fuzz": ("dev,fuzz", [], [["-m", "fuzz"]]),
    "freeze": ("dev", ["postgres"], [["-m", "freeze"]]),
}


def run(*command: str) -> None:
    path = f"{BIN}{os.pathsep}{os.environ.get('PATH', '')}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT / "tools")}
    with subprocess.Popen(command, cwd=ROOT, env=environment) as process:
        while process.poll() is None:
            with suppress(KeyboardInterrupt):  # it has had the Ctrl-C too, and may have more to say
                process.wait()
    if process.returncode:
        sys.exit(process.returncode)


def install(extras: str) -> None:
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    done = VENV / f"installed-{extras}"
    if done.exists() and done.read_text() == wanted:
        return
    print(f"Installing grainwire[{extras}] into .venv ...", flush=True)
    make_environment(VENV)
    # Most of what the tools' packages hold is never imported, and compiling it takes a minute.
    options = ("-qq", "--no-compile", "--prefer-binary")
    run(PYTHON, "-m", "pip", "install", *options, "-e", f".[{extras}]")
    done.write_text(wanted)


def main() -> None:
    check_processor()
    task, *arguments = sys.argv[1:] or [""]
    if arguments and f"{task} {arguments[0]}" in TASKS:
        task += f" {arguments.pop(0)}"
    if task not in TASKS:
        print(__doc__)
        sys.exit(0 if task in ("-h", "--help") else 2)
    extras, programs, commands = TASKS[task]
    install(extras)
    if programs:
        run(PYTHON, "-m", "programs", *programs)
    micropython = ROOT / ".tools" / "micropython" / "bin" / "micropython"
    if micropython.exists():
        os.environ.setdefault("GRAINWIRE_MICROPYTHON", str(micropython))
    for command in commands:
        run(PYTHON, *command, *arguments)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
