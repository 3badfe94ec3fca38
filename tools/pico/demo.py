"""`grainwire flash` programs an emulated Pico, and its readings reach the page over USB."""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import programs
from grainwire.cli.parser import seconds

from .board import Pico

_BRIEF_S = 10


def _grainwire(data: Path, *words: str) -> list[str]:
    print(f"\n$ grainwire {' '.join(words)}", flush=True)
    return [sys.executable, "-m", "grainwire", *words, "--data", str(data)]


def show(scratch: Path, data: Path, http: str | None, duration_s: float | None) -> int:
    with closing(Pico(scratch)) as pico:
        print(f"An emulated Pico runs MicroPython's rp2 port. Its USB port is {pico.usb}.")
        if subprocess.run(_grainwire(data, "flash", "pico", "--port", pico.usb)).returncode:
            return 1
        options = ["--serial", pico.usb, "--trust-clock", *(["--http", http] if http else [])]
        # In a session of its own, so that Ctrl-C leaves it running until `status` has asked it.
        with subprocess.Popen(_grainwire(data, "run", *options), start_new_session=True) as gateway:
            try:
                with suppress(KeyboardInterrupt, subprocess.TimeoutExpired):
                    if duration_s is None:
                        time.sleep(2)
                        print(
                            "The chip sends its temperature every 5 s. Ctrl-C ends it.", flush=True
                        )
                    return gateway.wait(duration_s) or 1
                for words in (["query", "--limit", "10"], ["status"]):
                    subprocess.run(_grainwire(data, *words), check=True)
            finally:
                gateway.terminate()
    return 0


def main() -> int:
    parser = argparse.ArgumentParser("python3 tools/dev.py demo pico", description=__doc__)
    add = parser.add_argument
    add("--seconds", type=seconds, help=f"default: until Ctrl-C on a terminal, else {_BRIEF_S}")
    add("--http", metavar="HOST:PORT", help="where to serve the page, as for `grainwire run`")
    add("--data", metavar="DIR", type=Path, help="a new folder to keep the store in")
    options = parser.parse_args()
    if options.data and options.data.is_dir() and any(options.data.iterdir()):
        parser.error(f"{options.data} is not empty: the demo keeps its store only in a new folder")
    programs.require("pico")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    duration_s = options.seconds or (None if sys.stdin.isatty() else _BRIEF_S)
    with tempfile.TemporaryDirectory(prefix="grainwire-demo-") as scratch:
        try:
            return show(
                Path(scratch), options.data or Path(scratch, "data"), options.http, duration_s
            )
        except KeyboardInterrupt:
            return 130


if __name__ == "__main__":
    sys.exit(main())
