"""From a file's lines to rows of cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...oms.errors import GrainwireError
from ..text import Text
from .dates import is_clock, is_date
from .numbers import spelling_of

Line = tuple[int, list[str]]  # its number, and its cells

_LONGEST_LINE = 1 << 20


def lines_of(text: Text) -> Iterator[str]:
    for number, line in enumerate(text.pieces(_LONGEST_LINE), 1):
        if len(line) == _LONGEST_LINE:
            raise GrainwireError(f"line {number} is over the limit of {_LONGEST_LINE} characters")
        # A power cut leaves zeros on an SD card, and joined files keep their byte-order marks.
        line = line.replace("\0", "").lstrip("\ufeff\x1a")
        yield "\n" if line.startswith("```") else line


def split(lines: Iterable[str], separator: str) -> Iterator[Line]:
    """The rows that are not blank."""
    if separator == " ":
        lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if reader.line_num > number and any(_holds_rows(cell, separator) for cell in cells):
                raise csv.Error
            if "".join(cells).strip():
                yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        raise GrainwireError(f"line {number} opens a quote that is not closed") from None


def _holds_rows(cell: str, separator: str) -> bool:
    later = (line.split(separator) for line in cell.splitlines()[1:])
    return any(sum(map(is_datum, cells)) > 1 for cells in later)


def sample_of(lines: list[str], separator: str) -> list[Line]:
    """With the wrong separator, a quote may seem to stay open. `Layout.rows` reports a real one."""
    rows: list[Line] = []
    with suppress(GrainwireError):
        rows.extend(split(lines, separator))
    return rows


def separator_of(lines: list[str]) -> str:
    if told := re.fullmatch(r'"?sep=(.)"?[\r\n]*', lines[0] if lines else "", re.IGNORECASE):
        return told[1]

    def values(separator: str) -> int:
        rows = [cells for _, cells in sample_of(lines, separator)[-40:] if len(cells) > 1]
        return sum(is_datum(cell) for cells in rows for cell in cells[:40])

    best = max(",;\t|", key=values)
    return " " if values(" ") > 2 * values(best) else best


def is_datum(cell: str) -> bool:
    return bool(spelling_of(cell)) or is_date(cell) or is_clock(cell)
