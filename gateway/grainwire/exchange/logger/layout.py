"""Where the table is in a file: its separator, its headings, and the rows of cells below them."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ...oms.errors import GrainwireError, brief
from ..choices import Choices, Notes
from ..text import Text
from ..units import looks_like_unit
from .dates import is_clock, is_date
from .numbers import is_missing, spelling_of

Line = tuple[int, list[str]]  # its number, and its cells

_LONGEST_LINE = 1 << 20
SAMPLE_LINES = 400
MAX_COLUMNS = 2000
_TIME_NAME = re.compile(
    r"time|date|stamp|epoch|unix|millis|zeit|datum|fecha|hora|heure|tijd|created|时间|日時|время"
    r"|last.(changed|updated)"
    r"|(?<![a-z])(ts|t|dt|utc|when|day|data|ora|temps|seconds|elapsed)(?![a-z0-9])",
    re.IGNORECASE,
)
_ROW_NAMES = ("", "#", "Unnamed: 0")
HOME_ASSISTANT = ["entity_id", "state", "last_changed"]
# Makers' codes for no value.
_CAMPBELL = ("-7999", "-6999")
_HOBO = "-888.88"  # which no sensor measures, so it counts in any file


def lines_of(text: Text, notes: Notes | None = None) -> Iterator[str]:
    """A damaged line is blank, and `notes` is told of it."""
    for number, line in enumerate(text.pieces(_LONGEST_LINE), 1):
        if len(line) == _LONGEST_LINE:
            raise GrainwireError(f"line {number} is over the limit of {_LONGEST_LINE} characters")
        if fault := text.fault(line):
            line = "\n"
            if notes:
                notes.bad(number, fault)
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
    """A table, in whatever format it came."""

    headings: list[str]  # empty for a column that has none
    units: list[str]
    rows: Callable[[Notes], Iterator[Line]]  # from the first, each with a cell for every heading
    sample: list[list[str]]
    separator: str = ""
    first_line: int = 1
    tags: Sequence[str] = ()  # the headings that the file itself says name its series
    missing: Sequence[str] = ()  # its maker's codes for no value

    @classmethod
    def of(cls, headings: list[str], rows: Callable[[Notes], Iterator[Line]]) -> "Layout":
        """For a format that leaves nothing to guess."""
        if len(headings) > MAX_COLUMNS:
            raise GrainwireError(f"it has {len(headings)} columns, and the limit is {MAX_COLUMNS}")
        sample = [cells for _, cells in islice(rows(Notes(skip_bad=True)), SAMPLE_LINES)]
        return cls(list(map(_clean, headings)), [""] * len(headings), rows, sample)

    def column(self, name: str, option: str) -> int:
        wanted = _clean(name)
        for fold in (str, str.casefold):
            for place, heading in enumerate(self.headings):
                if fold(heading) == fold(wanted):
                    return place
        known = ", ".join(map(brief, filter(None, self.headings[:30])))
        raise GrainwireError(f"{option} names {brief(name)}, but the headings are {known}")


class _Blocks:
    """The rows below the first headings. Where others follow, the table has the columns of all."""

    def __init__(
        self, text: Text, separator: str, headings: list[str], above: list[Line], header: list[str]
    ) -> None:
        """`header` is the row of headings as it stands, among those `above` the values."""
        self.headings = headings
        self._text, self._separator, self._header = text, separator, header
        self._first_line = above[-1][0] + 1 if above else 1
        self._repeated = {tuple(cells) for _, cells in above}  # by a logger that restarts
        self._width = len(headings)
        self._places: dict[int, list[int]] = {}  # of each later block's columns, by its line

    def survey(self, notes: Notes, renamed: bool) -> None:
        """Reads every line, so this is where a damaged one is reported."""
        timed = [cell.strip() for cell in self._header if names_a_time(cell)][:1]
        for number, line in enumerate(lines_of(self._text, notes), 1):
            if timed and not renamed and number >= self._first_line and timed[0] in line:
                for _, cells in sample_of([line], self._separator):
                    if _heads_a_block(cells, self._header):
                        self._places[number] = self._columns_of(cells)

    def _columns_of(self, cells: list[str]) -> list[int]:
        if cells == self._header:
            return list(range(self._width))
        places: list[int] = []
        for heading in _trimmed(_headings(cells, self._separator)):
            known = (p for p, h in enumerate(self.headings) if h == heading and p not in places)
            places.append(next(known, len(self.headings)))
            self.headings += [heading] * (places[-1] == len(self.headings) <= MAX_COLUMNS)
        return places

    def rows(self, notes: Notes) -> Iterator[Line]:
        places, width = list(range(self._width)), self._width
        moved = width != len(self.headings)
        # Editors trim the last tabs, and Home Assistant leaves out what an entity does not have.
        trimmed = self._separator == "\t" or self.headings[:3] == HOME_ASSISTANT
        for number, cells in split(lines_of(self._text), self._separator):
            if number in self._places:
                width = len(places := self._places[number])
                moved = places != list(range(len(self.headings)))
            elif number < self._first_line or tuple(cells) in self._repeated:
                pass
            elif cells[0][:1] == "#" and not is_missing(cells[0]) and not cells[0][1:2].isdigit():
                notes.count("comment lines left out")
            elif len(cells) == width and not moved:
                yield number, cells
            elif not "".join(cells[width:]).strip() and (len(cells) >= width or trimmed):
                placed = dict(zip(places, cells, strict=False))
                yield number, [placed.get(place, "") for place in range(len(self.headings))]
            else:
                reason = f"it has {len(cells)} cells, and the table has {width} columns"
                if len(cells) > width and self._separator == ",":
                    reason += " (a decimal comma needs quotes, or semicolons between the cells)"
                notes.bad(number, reason)


def _heads_a_block(cells: list[str], header: list[str]) -> bool:
    """Whether these are headings again: they share the time's, and hold no values."""
    timed = {cell.strip() for cell in header if names_a_time(cell)}
    shared = any(cell.strip() in timed for cell in cells if not cell.startswith("dateTime:"))
    return shared and len(cells) > 1 and not any(map(is_datum, cells))


def _first_block(rows: list[Line]) -> list[Line]:
    header: list[str] = []
    has_values = False
    for at, (_, cells) in enumerate(rows):
        if has_values and cells != header and _heads_a_block(cells, header):
            return rows[:at]
        if not has_values and _heads_a_block(cells, cells):
            header = cells
        elif header and len(cells) >= len(header) and _data_in(cells) > 1:
            has_values = True
    return rows


def _headings(cells: Sequence[str], separator: str) -> list[str]:
    headings = [_clean(cell) for cell in cells]
    headings[0] = re.sub(r"^# *(?=\w)", "", headings[0])
    if headings[0] == "#" and separator == " ":
        del headings[0]
    return headings


def names_a_time(heading: str) -> bool:
    return bool(_TIME_NAME.search(heading))


def layout_of(text: Text, choices: Choices, notes: Notes) -> Layout:
    lines = list(islice(lines_of(text), SAMPLE_LINES + (choices.header_line or 0)))
    separator = choices.separator or separator_of(lines)
    rows = sample_of(lines, separator)
    if choices.header_line:
        rows = [row for row in rows if row[0] >= choices.header_line]
    rows = _first_block(rows)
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
    headings = _headings(choices.headings or written, separator)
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
    blocks = _Blocks(text, separator, headings, [row for row in rows if row[0] <= last], written)
    blocks.survey(notes, renamed=bool(choices.headings))
    layout = Layout.of(headings, blocks.rows)
    if not layout.sample:
        list(blocks.rows(notes))  # to name the first bad row
    if headings and headings[0] in _ROW_NAMES:
        layout.headings[0] = ""
    units = ["" if is_missing(unit) else unit for unit in units] + layout.units
    # InfluxDB marks the columns that name a series.
    groups = next((cells for _, cells in above if cells[0] == "#group"), [])
    tags = [name for name, mark in zip(headings, groups, strict=False) if mark.lower() == "true"]
    codes = [_HOBO, *(_CAMPBELL if rows[0][1][0] in ("TOA5", "TOACI1") else ())]
    return Layout(
        layout.headings, units, blocks.rows, layout.sample, separator, last + 1, tags, codes
    )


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
