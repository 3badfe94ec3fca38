"""Speed and size, each beside a peer in the same run."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import programs


class Figure(NamedTuple):
    what: str
    value: str
    target: str = ""
    met: bool = True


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
