"""Printing. Text from a board stays text, in a terminal and in a spreadsheet."""

import json
import re
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def printable(value: object) -> str:
    text = "" if value is None else str(value)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(headings), *([printable(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def spreadsheet_safe(text: str) -> str:
    """A leading quote keeps a spreadsheet from running the cell as a formula."""
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if risky and not _NUMBER.fullmatch(text) else text


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, default=bytes.hex)


class Progress:
    """A running count on the terminal, for work that turns out to be long."""

    def __init__(self, verb: str, noun: str = "readings") -> None:
        self.count = 0
        self._verb = verb
        self._noun = noun
        self._due = time.monotonic() + 1

    def add(self, count: int) -> None:
        self.count += count
        if time.monotonic() >= self._due and sys.stderr.isatty():
            self._due = time.monotonic() + 0.25
            print(
                f"{self._verb} {self.count:,} {self._noun}", end="\r", file=sys.stderr, flush=True
            )
