"""Where the table is in a file: its separator, its headings, and the rows of cells below them."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ...oms.errors import GrainwireError, brief
from ..choices import Choices, Notes
from ..text import Text
from .dates import is_clock, is_date
from .numbers import is_missing, looks_like_unit, spelling_of

Line = tuple[int, list[str]]  # its number, and its cells

_LONGEST_LINE = 1 << 20
_SAMPLE_LINES = 400
_MAX_COLUMNS = 2000
_TIME_NAME = re.compile(
    r"time|date|stamp|epoch|unix|millis|zeit|datum|fecha|hora|heure|tijd|created|时间|日時|время"
    r"|(?<![a-z])(ts|t|dt|utc|when|day|data|ora|temps|seconds|elapsed)(?![a-z0-9])",
    re.IGNORECASE,
)
_ROW_NAMES = ("", "#", "Unnamed: 0")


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


class Layout(NamedTuple):
    separator: str
    headings: list[str]  # empty for a column that has none
    units: list[str]
    first_line: int
    written: list[str]  # the row of headings as it stands, since a restarted logger repeats it
    sample: list[list[str]]

    def column(self, name: str, option: str) -> int:
        wanted = _clean(name)
        for fold in (str, str.casefold):
            for place, heading in enumerate(self.headings):
                if fold(heading) == fold(wanted):
                    return place
        known = ", ".join(map(brief, filter(None, self.headings[:30])))
        raise GrainwireError(f"{option} names {brief(name)}, but the headings are {known}")

    def rows(self, text: Text, notes: Notes) -> Iterator[Line]:
        """Each has a cell for every heading."""
        width = len(self.headings)
        for number, cells in split(lines_of(text), self.separator):
            if number < self.first_line or cells == self.written:
                continue
            if (
                cells[0].startswith("#")
                and not is_missing(cells[0])
                and not cells[0][1:2].isdigit()
            ):
                notes.count("comment lines left out")
            elif len(cells) == width:
                yield number, cells
            elif len(cells) > width and not "".join(cells[width:]).strip():
                yield number, cells[:width]
            elif len(cells) < width and self.separator == "\t":  # editors trim the last tabs
                yield number, cells + [""] * (width - len(cells))
            else:
                reason = f"it has {len(cells)} cells, and the table has {width} columns"
                if len(cells) > width and self.separator == ",":
                    reason += " (a decimal comma needs quotes, or semicolons between the cells)"
                notes.bad(number, reason)


def names_a_time(heading: str) -> bool:
    return bool(_TIME_NAME.search(heading))


def layout_of(text: Text, choices: Choices, notes: Notes) -> Layout:
    lines = list(islice(lines_of(text), _SAMPLE_LINES + (choices.header_line or 0)))
    separator = choices.separator or separator_of(lines)
    rows = sample_of(lines, separator)
    if choices.header_line:
        rows = [row for row in rows if row[0] >= choices.header_line]
    above = rows[: _first_data(rows)]
    if choices.header_line and rows:
        header: Line | None = rows[0]
    else:
        header = max(reversed(above), key=lambda row: _as_headings(row[1]), default=None)
    if not (header or choices.headings):
        raise GrainwireError(
            f"line {rows[0][0]} holds values, and no headings are above it: name the columns"
            " with --headings, as in --headings time,temperature"
        )
    written = header[1] if header else []
    headings = [_clean(cell) for cell in choices.headings or written]
    headings[0] = re.sub(r"^# *(?=\w)", "", headings[0])
    if headings[0] == "#" and separator == " ":
        del headings[0]
    last = header[0] if header else 0
    if header and rows[0] is not header and not lines[0].lower().startswith(("sep=", '"sep=')):
        notes.add(f"took the headings from line {last}, and left out the lines above it")
    units: list[str] = []
    for number, cells in (row for row in above if row[0] > last):
        describes = units or not cells[0].strip() or any(map(looks_like_unit, map(_clean, cells)))
        if any(map(is_datum, cells)) or not describes:
            break
        notes.add(f"left out line {number}" if units else f"took the units from line {number}")
        units, last = units or [_clean(cell).strip("()[]") for cell in cells], number
    sample = [cells for number, cells in rows if number > last and cells != written]
    width = Counter(len(_trimmed(cells)) for cells in sample).most_common(1)[0][0] if sample else 0
    if width == len(headings) + 1 and _has_row_names(headings, sample):
        headings.insert(0, "")
    headings = _trimmed(headings)
    if len(headings) > _MAX_COLUMNS:
        raise GrainwireError(f"it has {len(headings)} columns, and the limit is {_MAX_COLUMNS}")
    if headings and headings[0] in _ROW_NAMES:
        headings[0] = ""
    units = ["" if is_missing(unit) else unit for unit in units] + [""] * len(headings)
    sample = [cells + [""] * (len(headings) - len(cells)) for cells in sample]
    return Layout(separator, headings, units, last + 1, written, sample)


def _first_data(rows: list[Line]) -> int:
    """The first row of values. One column tells such rows: the date's, where there is one."""
    # The last rows are the surest, since details of the logger may outnumber a short table's rows.
    last = [cells for _, cells in rows if _data_in(cells) > 1][-20:] or [c for _, c in rows[-20:]]
    for test in (is_date, is_datum):
        firsts = (next((n for n, cell in enumerate(cells) if test(cell)), None) for cells in last)
        places = Counter(place for place in firsts if place is not None)
        if places and (test is is_datum or 2 * places.total() >= len(last)):
            anchor = max(reversed(places), key=places.__getitem__)
            held = [n for n, (_, row) in enumerate(rows) if row[anchor:] and test(row[anchor])]
            width = Counter(len(rows[n][1]) for n in reversed(held)).most_common(1)[0][0]
            solid = (n for n in held if len(rows[n][1]) == width and _data_in(rows[n][1]) > 1)
            return next(solid, held[0])
    raise GrainwireError(
        "it has no row with a time and a number. If it is a table, name its --separator"
    )


def _data_in(cells: list[str]) -> int:
    return sum(map(is_datum, cells[:40]))


def _as_headings(cells: list[str]) -> tuple[bool, int, bool]:
    """How much a row is like the headings, beside titles, group names and units."""
    texts = [text for cell in cells if (text := cell.strip())]
    dated = any(map(is_date, texts))
    names = {text for text in texts if not is_datum(text)}
    timed = any(names_a_time(text) and not looks_like_unit(text) for text in texts)
    return not dated, len(names) * (2 if timed else 1), not any(map(looks_like_unit, texts))


def _has_row_names(headings: list[str], sample: list[list[str]]) -> bool:
    """R writes a name of its own before each row, and no heading for it."""
    names = [cells[0] for cells in sample]
    if len(set(names)) < len(names) or any(map(is_date, names)):
        return False
    # Unquoted decimal commas also add a cell, and leave the time under its heading.
    return not any(
        names_a_time(heading) and is_date(cell)
        for heading, cell in zip(headings, sample[0], strict=False)
    )


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells = cells[:-1]
    return cells


def _clean(heading: str) -> str:
    return " ".join(unicodedata.normalize("NFC", heading).split())
