"""Speed and size, each beside a peer in the same run."""

import argparse
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import programs

_SMALLEST, _LARGEST = 0.01, 10


class Figure(NamedTuple):
    what: str
    value: str
    target: str = ""
    met: bool = True


def skipped(what: str, remedy: str) -> Figure:
    """For a peer or data that is not here."""
    return Figure(what, f"skipped: {remedy}")


def report(measure: Callable[[Path], Iterable[Figure]]) -> int:
    """Give `measure` a scratch folder, and print its figures as a Markdown table.

    Returns the exit status: 1 if a target was missed.
    """
    missed = False
    print("| What | Figure | Target |\n|---|---|---|", flush=True)
    programs.TOOLS.mkdir(exist_ok=True)
    # Beside the checkout, since /tmp may be RAM, where a commit costs nothing.
    with tempfile.TemporaryDirectory(dir=programs.TOOLS) as scratch:
        for what, value, target, met in measure(Path(scratch)):
            verdict = f"{target}: {'met' if met else 'MISSED'}" if target else ""
            print(f"| {what} | {value} | {verdict} |", flush=True)
            missed |= not met
    return int(missed)


def size_option(about: str | None) -> float:
    """For a benchmark whose one option is its size."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--size", type=float, default=1, help="0.1 for a tenth of the readings")
    size: float = parser.parse_args().size
    if not _SMALLEST <= size <= _LARGEST:
        parser.error(f"--size is from {_SMALLEST} to {_LARGEST}")
    return size


def report_sized(measure: Callable[[Path, float], Iterable[Figure]], about: str | None) -> int:
    size = size_option(about)
    return report(lambda scratch: measure(scratch, size))
