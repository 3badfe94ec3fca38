"""Imports, exports and verifies many grains, and prints each command's time and peak memory."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from grainwire import encode
from grainwire.exchange import streams
from grainwire.exchange.records import Blob


def observation(number: int) -> Blob:
    fields = {"type": "observation", "observer_id": f"probe-{number % 50}", "observer_type": "heat"}
    return Blob(
        encode(fields | {"object": f"{number % 997}.5", "created_at": 1768471200000 + number})
    )


def measure(folder: Path, *arguments: str) -> None:
    started = time.monotonic()
    command = [sys.executable, "-m", "grainwire", *arguments, "--data", "store"]
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder).pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed")
    seconds, megabytes = time.monotonic() - started, usage.ru_maxrss / 1024
    print(f"{arguments[0]}: {seconds:.0f} s, {megabytes:.0f} MB at the peak", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grains", type=int, default=1_000_000)
    count = parser.parse_args().grains
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with (folder / "in.mgs").open("wb") as file:
            streams.write_stream(file, map(observation, range(count)))
        measure(folder, "import", "in.mgs")
        measure(folder, "export", "out.mg")
        measure(folder, "verify", "out.mg")
        for path in (folder / "store" / "grainwire.db", folder / "out.mg"):
            print(f"{path.name}: {path.stat().st_size / count:.1f} bytes a grain")


if __name__ == "__main__":
    main()
