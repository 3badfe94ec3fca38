"""What a safety rule's limit costs on the emulated Pico, in the chip's own time."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import programs
from pico.board import Pico, library_files
from processes import ON_BOARD, enrolled

from . import Figure, report_sized, skipped


def measure(scratch: Path, size: float = 1) -> Iterator[Figure]:
    """It has only one size."""
    if not programs.find("pico"):
        yield skipped("The emulated Pico", "docs/development/testing.md says how to build it")
        return
    config = enrolled(scratch / "data", "bench", "usb").read_bytes()
    with closing(Pico(scratch / "pico", paced=False)) as pico:
        pico.write(library_files() | {"grainlet.json": config})
        times, heaps = json.loads(pico.run((ON_BOARD / "limits.py").read_text()))
    yield from (Figure(name, f"{took} µs") for name, took in sorted(times.items()))
    yield from (Figure(f"heap, {name}", f"{held:,} bytes") for name, held in sorted(heaps.items()))


def main() -> int:
    return report_sized(measure, __doc__)
