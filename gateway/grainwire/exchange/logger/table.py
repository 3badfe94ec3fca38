"""A logger's table as readings: one pass learns how it is written, and a second reads it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from ...oms.errors import GrainwireError, brief
from ..choices import Choices, Notes
from ..history import History
from ..text import Text
from .layout import Layout
from .numbers import Column, is_missing, unit_in
from .times import Times, time_columns

_BATCH_CELLS = 100_000
_VALUE_HEADINGS = ("value", "_value", "state", "reading")  # which name no sensor

Batch = tuple[Sequence[int], Sequence[str], list[Sequence[str]]]  # lines, times and columns


class Table:
    def __init__(self, text: Text, layout: Layout, choices: Choices, notes: Notes) -> None:
        self._text, self._layout, self._choices, self._notes = text, layout, choices, notes
        self._time_places = time_columns(layout, choices)
        self._times = Times(choices, notes, " ".join(layout.headings[p] for p in self._time_places))
        names = (brief(layout.headings[place]) for place in self._time_places)
        notes.add(f"took the times from {' and '.join(names)}")
        self._by = None if choices.by is None else layout.column(choices.by, "--by")
        self._as_text = {layout.column(name, "--text") for name in choices.text}
        skipped = {layout.column(name, "--skip") for name in choices.skip}
        if not layout.headings[0] and 0 not in self._time_places:
            skipped.add(0)
            notes.add("left out the first column, which names or numbers the rows")
        self._columns = [
            Column(place, heading or f"column {place + 1}")
            for place, heading in enumerate(layout.headings)
            if place not in (*self._time_places, *skipped, self._by)
        ]
        self._sensors: dict[tuple[int, str], int] = {}

    def survey(self, progress: Callable[[int], None]) -> None:
        for lines, times, cells in self._batches(Notes(self._choices.skip_bad), progress):
            for line, time in zip(lines, times, strict=True):
                self._times.survey(line, time)
            for column in self._columns:
                column.survey(lines, cells[column.place])
        self._times.settle()
        left = [c for c in self._columns if not c.is_numeric and c.place not in self._as_text]
        self._columns = [column for column in self._columns if column not in left]
        self._check_what_is_left(left)
        numeric = [column for column in self._columns if column.place not in self._as_text]
        marks = {mark for column in numeric for mark in column.marks}
        for column in numeric:
            column.settle(self._choices.decimal, marks, self._layout.separator, self._notes)

    def read(self, history: History, progress: Callable[[int], None]) -> None:
        for lines, texts, cells in self._batches(self._notes, progress):
            times = list(map(self._time, lines, texts))
            groups = [""] * len(lines) if self._by is None else list(map(_plain, cells[self._by]))
            for column in self._columns:
                own = cells[column.place]
                read = _text_value if column.place in self._as_text else column.read
                values = {cell: read(cell) for cell in set(own)}
                ids = {group: self._sensor(history, column, group) for group in set(groups)}
                rows = []
                for line, time, group, cell in zip(lines, times, groups, own, strict=True):
                    if time is None:
                        continue
                    if (value := values[cell]) and history.fits(ids[group], value):
                        rows.append((ids[group], time, value))
                    elif value == "":
                        self._notes.count("cells with no value, such as empty ones or NA")
                    else:
                        fault = "is not a number" if value is None else "does not fit a reading"
                        self._notes.bad(
                            line, f"{brief(cell)} under {brief(column.heading)} {fault}"
                        )
                history.add(rows)
        self._times.finish()

    def _time(self, line: int, text: str) -> int | None:
        try:
            return self._times.read(text)
        except ValueError as error:
            self._notes.bad(line, f"{brief(text)} {error}" if text.strip() else "it has no time")
            return None

    def _sensor(self, history: History, column: Column, group: str) -> int:
        if (column.place, group) not in self._sensors:
            heading = column.heading
            unit = self._layout.units[column.place] or unit_in(heading) or column.unit
            name = (
                group
                if group and heading.lower() in _VALUE_HEADINGS
                else f"{group} {heading}".strip()
            )
            kind = re.sub(r" *[(\[].*", "", group if name == group else heading) or heading
            fields = {"observer_id": name, "observer_type": kind.lower(), "subject": name}
            fields |= {"object": ""}
            context = {"context": {"unit": unit}} if unit else {}
            self._sensors[column.place, group] = history.sensor(None, fields | context)
        return self._sensors[column.place, group]

    def _batches(self, notes: Notes, progress: Callable[[int], None]) -> Iterator[Batch]:
        rows, done = self._layout.rows(self._text, notes), 0
        while batch := list(islice(rows, _BATCH_CELLS // len(self._layout.headings))):
            lines, cells = zip(*batch, strict=True)
            columns: list[Sequence[str]] = list(zip(*cells, strict=True))
            parts = zip(*(columns[place] for place in self._time_places), strict=True)
            yield lines, list(map(" ".join, parts)), columns
            progress(self._text.position() - done)
            done = self._text.position()

    def _check_what_is_left(self, left: list[Column]) -> None:
        if not self._columns:
            raise GrainwireError("no column holds numbers; --text COLUMN imports one as text")
        heading, count = Counter(column.heading for column in self._columns).most_common(1)[0]
        if count > 1:
            raise GrainwireError(
                f"{count} columns have the heading {brief(heading)}: name all with --headings"
            )
        for column in left:
            name = brief(column.heading)
            if self._by is None and self._tells_rows_apart(column.place):
                raise GrainwireError(
                    f"the rows seem to be of several sensors, which {name} tells"
                    f" apart: add --by {name}, or --skip {name}"
                )
            if column.texts:
                self._notes.add(f"left out {name}, which holds text; --text {name} imports it")
            else:
                self._notes.add(f"left out {name}, which has no values")

    def _tells_rows_apart(self, place: int) -> bool:
        sample = self._layout.sample
        times = [tuple(cells[p] for p in self._time_places) for cells in sample]
        names = [cells[place] for cells in sample]
        pairs = len(set(zip(times, names, strict=True)))
        unnamed = all(column.heading.lower() in _VALUE_HEADINGS for column in self._columns)
        several = 1 < len(set(names)) <= len(names) / 2
        return several and (unnamed or pairs >= 1.5 * len(set(times)))


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())


def _text_value(cell: str) -> str:
    return "" if is_missing(cell) else _plain(cell)
