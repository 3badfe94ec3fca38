"""Printing. Text from a board stays text in a terminal."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

from ..oms.errors import printable

_LOG_INTERVAL_S = 5


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(headings), *([printable(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, default=bytes.hex)


def say_progress(text: str) -> None:
    """A line that starts with a carriage return is a counter, shown only on a terminal."""
    if not text.startswith("\r"):
        print(printable(text), flush=True)
    elif sys.stdout.isatty():
        print(text, end="\r", flush=True)


class Progress:
    """A running count on standard error, for work that turns out to be long.

    A terminal has one line that is rewritten. A log or a pipe gets a line now and then.
    """

    def __init__(self, verb: str, noun: str | None = None, total: int | None = None) -> None:
        """With a `total` it shows the share done, and with no `noun` then only that."""
        self.count = 0
        self._total = total
        self._verb = verb
        self._noun = noun or ("" if total else "readings")
        self._on_terminal = sys.stderr.isatty()
        self._due = time.monotonic() + (0.5 if self._on_terminal else _LOG_INTERVAL_S)

    def add(self, count: int) -> None:
        self.count += count
        if time.monotonic() < self._due:
            return
        share = f"{min(100, 100 * self.count // self._total)}%" if self._total else ""
        amount = f"{self.count:,} {self._noun}" if self._noun else ""
        text = f"{self._verb} {', '.join(filter(None, (amount, share)))}"
        if self._on_terminal:
            print(f"{text}\x1b[K", end="\r", file=sys.stderr, flush=True)
        else:
            print(text, file=sys.stderr, flush=True)
        self._due = time.monotonic() + (0.25 if self._on_terminal else _LOG_INTERVAL_S)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._on_terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
