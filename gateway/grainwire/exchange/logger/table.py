"""A logger's table as readings: one pass learns how it is written, and a second reads it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from ...oms.errors import GrainwireError, brief
from ...store.readings.kinds import STATE
from ...store.readings.sensor import number
from ..choices import Choices, Notes
from ..history import MAX_SENSORS, History, declaring
from ..units import name_and_unit
from .layout import Layout
from .numbers import Column, code_of, is_missing, likely_codes
from .order import Order
from .released import FirstRelease
from .series import INFLUX_OWN, Key, Series, is_influx, is_value, may_name, plain
from .time_columns import is_another_time, time_columns, zone_in
from .times import Times

_BATCH_CELLS = 100_000
# Campbell's, ROS's, ThingSpeak's, pandas' and others' numbers for rows.
_ROW_NUMBER = re.compile(
    r"RECORD|RECNBR|Record|No\.|entry_id|__index_level_0__|seq|.*header[./_]seq", re.ASCII
)

T = TypeVar("T")


class Batch(NamedTuple):
    lines: Sequence[int]
    rows: Sequence[Sequence[str]]
    cells: list[Sequence[str]]  # by column
    keys: list[Key]

    def groups(self) -> dict[Key, list[int] | None]:
        """Which rows have each key. None stands for all."""
        if len(set(self.keys)) == 1:
            return {self.keys[0]: None}
        found = defaultdict(list)
        for at, key in enumerate(self.keys):
            found[key].append(at)
        return dict(found)


class Table:
    def __init__(self, layout: Layout, choices: Choices, notes: Notes) -> None:
        self._layout, self._choices, self._notes = layout, choices, notes
        headings = layout.headings
        self._time = time_columns(layout, choices)
        names = [headings[place] for place in self._time.places]
        self._times = Times(choices, notes, zone_in(" ".join(names)))
        notes.add(f"took the times from {' and '.join(map(brief, names))}")
        self._as_text = {layout.column(name, "--text") for name in choices.text}
        taken = {*self._time.places, *(layout.column(name, "--skip") for name in choices.skip)}
        told = self._as_text | {layout.column(name, "--by") for name in choices.by}
        free = [p for p in range(len(headings)) if p not in taken and (p in told or self._keeps(p))]
        self._series = Series(layout, choices, free)
        # What each column is like as a whole, and in the rows of each sensor.
        self._columns = [
            Column(place, headings[place] or f"column {place + 1}")
            for place in free
            if place not in self._series.places
        ]
        self._parts: dict[Key, dict[int, Column]] = {}
        self._codes = set(map(code_of, (*choices.missing, *layout.missing)))
        self._suspects: list[Column] = []
        self._sensors: dict[tuple[int, Key], int] = {}

    def _keeps(self, place: int) -> bool:
        heading = self._layout.headings[place]
        if not heading and not place:
            self._notes.add("left out the first column, which names or numbers the rows")
        elif _ROW_NUMBER.fullmatch(heading):
            self._notes.add(f"left out {brief(heading)}, which numbers the rows")
        elif is_another_time(self._layout, place):
            self._notes.add(f"left out {brief(heading)}, another time; --time-column takes it")
        else:
            return True
        return False

    def survey(self, progress: Callable[[], None]) -> None:
        words = {code for code in self._codes if isinstance(code, str)}
        for batch in self._batches(Notes(self._choices.skip_bad), progress):
            for line, time in zip(batch.lines, self._time.texts(batch.cells), strict=True):
                self._times.survey(line, time)
            for key, rows in batch.groups().items():
                lines = _picked(batch.lines, rows)
                for place, part in self._parts_of(key).items():
                    cells = _picked(batch.cells[place], rows)
                    if words:
                        cells = ["" if cell.strip() in words else cell for cell in cells]
                    part.survey(lines, cells)
        self._times.settle()
        self._series.settle(list(self._parts))
        for column in self._columns:
            column.join(parts[column.place] for parts in self._parts.values())
        self._choose_columns()
        marks = {mark for c in self._columns if c.place not in self._as_text for mark in c.marks}
        for column in self._columns:
            for parts in self._parts.values():
                if not self._is_text(part := parts[column.place]):
                    separator = self._layout.separator
                    part.settle(
                        self._choices.decimal, column.marks or marks, separator, self._notes
                    )

    def _parts_of(self, key: Key) -> dict[int, Column]:
        if key not in self._parts:
            if len(self._parts) * len(self._columns) >= 10 * MAX_SENSORS:  # not all are sensors
                raise GrainwireError(f"a file may have {MAX_SENSORS} sensors, and this has more")
            self._parts[key] = {c.place: Column(c.place, c.heading) for c in self._columns}
        return self._parts[key]

    def _choose_columns(self) -> None:
        layout, kept = self._layout, []
        for column in self._columns:
            name, place = brief(column.heading), column.place
            numeric = any(parts[place].is_numeric for parts in self._parts.values())
            own = is_influx(layout) and column.heading in INFLUX_OWN
            if place in self._as_text or not own and (numeric or self._is_text(column)):
                kept.append(column)
            elif not own and column.texts:
                self._notes.add(f"left out {name}, which holds text; --text {name} imports it")
            elif not own:
                self._notes.add(f"left out {name}, which has no values")
            may = column not in kept or may_name(column.heading) and place not in self._as_text
            if may and column.could_be_names:
                self._suspects.append(column)
        self._columns = kept
        if not kept:
            raise GrainwireError("no column holds numbers; --text COLUMN imports one as text")
        if len(kept) == 1 and kept[0] in self._suspects:
            self._suspects.remove(kept[0])
        heading, count = Counter(column.heading for column in kept).most_common(1)[0]
        if count > 1:
            raise GrainwireError(
                f"{count} columns have the heading {brief(heading)}: name all with --headings"
            )

    def _is_text(self, column: Column) -> bool:
        """Among a file's named sensors, a door has states where the others have numbers."""
        named = self._series.by and self._series.is_long and is_value(column.heading)
        return column.place in self._as_text or bool(named and not column.is_numeric)

    def read(self, history: History, progress: Callable[[], None]) -> None:
        order = Order(self._times, self._time, self._notes, self._suspects)
        self._name_sensors(history)
        earlier = FirstRelease(history, self._layout, self._choices, self._times)
        for batch in self._batches(self._notes, progress):
            texts = self._time.texts(batch.cells)
            all_times = list(map(order.time_of, batch.lines, batch.keys, texts, batch.rows))
            all_former = earlier.times(batch.cells, all_times)
            for key, rows in batch.groups().items():
                lines, times = _picked(batch.lines, rows), _picked(all_times, rows)
                for column in self._columns:
                    part, cells = self._parts[key][column.place], batch.cells[column.place]
                    sensor = self._sensors.get((column.place, key), -1)
                    found = self._readings(history, sensor, part, lines, _picked(cells, rows))
                    if all_former:
                        words, former = (*key, part.heading), _picked(all_former, rows)
                        found = earlier.lacking(sensor, words, former, found)
                    pairs = zip(times, found, strict=True)
                    history.add(
                        [(sensor, t, value) for t, value in pairs if value and t is not None]
                    )
        unnamed = not self._series.by and all(is_value(c.heading) for c in self._columns)
        order.finish(self._choices.by, unnamed)

    def _name_sensors(self, history: History) -> None:
        described = {
            (column.place, key): self._series.describe(column.place, column.heading, key)
            for key, parts in self._parts.items()
            for column in self._columns
            if parts[column.place].different
        }
        # A heading may differ from its sensor's name, unless another here is as near to that.
        names = {description.name for description in described.values()}
        near = Counter(name_and_unit(name)[0].casefold() for name in names)
        known: dict[tuple[str, str], int] = {}
        for (place, key), (name, quantity, unit) in described.items():
            part = self._parts[key][place]
            unit = unit or ("" if self._is_text(part) else part.unit)
            if (name, unit) not in known:
                fields = {"observer_id": name, "observer_type": quantity, "subject": name}
                fields |= {"object": ""}
                more = {"structural_tags": declaring(STATE, None)} if self._is_text(part) else {}
                context = {"context": {"unit": unit}} if unit else {}
                loosely = near[name_and_unit(name)[0].casefold()] == 1
                known[name, unit] = history.sensor(None, fields | more | context, loosely=loosely)
            self._sensors[place, key] = known[name, unit]
        if by := [brief(self._layout.headings[place]) for place in self._series.by]:
            self._notes.add(f"told the sensors apart by {' and '.join(by)}")

    def _readings(
        self,
        history: History,
        sensor: int,
        part: Column,
        lines: Sequence[int],
        cells: Sequence[str],
    ) -> list[str | None]:
        """Each cell's value, if it has one."""
        read = _state if self._is_text(part) else part.read
        values = {cell: read(cell) for cell in set(cells)}
        if codes := self._codes:
            for cell, value in values.items():
                if cell.strip() in codes or value and number(value) in codes:
                    values[cell] = ""
        faults = {
            cell: "is not a number" if value is None else "does not fit a reading"
            for cell, value in values.items()
            if value is None or value and not history.fits(sensor, value)
        }
        for line, cell in zip(lines, cells, strict=True) if faults else ():
            if cell in faults:
                advice = "" if values[cell] else " (--missing names a code for no value)"
                what = f"{brief(cell)} under {brief(part.heading)}"
                self._notes.bad(line, f"{what} {faults[cell]}{advice}")
        for code in likely_codes(filter(None, values.values())):
            self._notes.add(
                f"stored {code} as a number; if it means no value, add --missing {code}"
            )
        found = list(map((values | dict.fromkeys(faults)).__getitem__, cells))
        self._notes.count("cells with no value, such as empty ones or NA", found.count(""))
        return found

    def _batches(self, notes: Notes, progress: Callable[[], None]) -> Iterator[Batch]:
        rows = self._layout.rows(notes)
        while batch := list(islice(rows, _BATCH_CELLS // len(self._layout.headings))):
            lines, cells = zip(*batch, strict=True)
            columns: list[Sequence[str]] = list(zip(*cells, strict=True))
            yield Batch(lines, cells, columns, self._series.keys(columns))
            progress()


def _picked(items: Sequence[T], places: list[int] | None) -> Sequence[T]:
    return items if places is None else [items[place] for place in places]


def _state(cell: str) -> str:
    return "" if is_missing(cell) else plain(cell)
