"""The times of a table's rows, in their order: where they repeat or go back, and why.

In the hour that clocks repeat, the rows' order says which pass is which, and a file with no zone is
refused. A time that clocks skipped is a bad row, and so are those of a clock that was reset, until
it is right again. A count or a time of day that goes back is refused until each run has its
`--start`. Other rows that are out of order are stored as they are dated, with a note.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from ...oms.errors import GrainwireError, brief
from ...times import DAY_MS, HOUR_MS, format_time
from ..choices import Notes
from ..history import latest_ms
from .numbers import Column
from .series import Key, may_name
from .time_columns import TimeColumns
from .times import Times

_BACK, _SAME, _ON = -1, 0, 1
_UNSET_YEARS = (1970, 1980, 2000)  # where clocks start that nobody has set
_RESET_MS = 730 * DAY_MS  # a step back to a New Year that is too long for files in the wrong order
_SOME_NAMES = 10  # so many may be names, however few the rows

Row = Sequence[str]


class Order:
    def __init__(
        self, times: Times, columns: TimeColumns, notes: Notes, suspects: list[Column]
    ) -> None:
        """`suspects` are columns that might name the rows' sensors."""
        self._times, self._columns, self._notes = times, columns, notes
        self._last: dict[Key, tuple[int, Row]] = {}
        self._steps = {_BACK: 0, _SAME: 0, _ON: 0}
        self._first: dict[int, tuple[int, int, int]] = {}  # of such steps: line, from and to
        self._suspects = suspects
        self._changes: dict[int, Counter[int]] = {column.place: Counter() for column in suspects}
        self._latest_ms = latest_ms()
        self._restart = 0  # the line of the first that has no --start
        self._was_reset: set[Key] = set()

    def time_of(self, line: int, key: Key, text: str, row: Row) -> int | None:
        """None for a bad row."""
        try:
            time = self._read(text, key, row)
            if key in self._last:
                time = self._step(line, key, text, row, time)
            if time > self._latest_ms:
                raise ValueError(
                    f"is in the future, at {format_time(time)}: if it is a local time, add"
                    " --timezone. Else the logger's clock is wrong, or this gateway's"
                )
        except ValueError as error:
            self._notes.bad(line, f"{brief(text)} {error}" if text.strip() else "it has no time")
            return None
        self._last[key] = time, row
        return time

    def _read(self, text: str, key: Key, row: Row) -> int:
        return self._times.read(text, key, self._columns.rest_ms(row) if self._columns.parts else 0)

    def _step(self, line: int, key: Key, text: str, row: Row, time: int) -> int:
        last, before = self._last[key]
        if time < last and self._times.is_relative:
            if self._times.next_run():
                self._last.clear()
                return self._read(text, key, row)
            self._restart = self._restart or line
        elif time < last and (key in self._was_reset or self._is_reset(last, time)):
            self._was_reset.add(key)
            raise ValueError(f"follows {format_time(last)}: the logger's clock was reset")
        elif self._was_reset:
            self._was_reset.discard(key)
        way = (time > last) - (time < last)
        self._steps[way] += 1
        if way not in self._first:
            self._first[way] = line, last, time
        for place, changes in self._changes.items():
            if row[place] != before[place] and row[place] and before[place]:
                changes[way] += 1
        return time

    def _is_reset(self, last: int, time: int) -> bool:
        if self._steps[_BACK] or not self._steps[_ON]:
            return False  # the rows are in no order, or newest first
        moment = self._times.on_the_wall(time)
        new_year = (moment.month, moment.day, moment.hour) == (1, 1, 0)
        return new_year and (moment.year in _UNSET_YEARS or last - time > _RESET_MS)

    def finish(self, by: Sequence[str], unnamed: bool) -> None:
        """Judges the whole file. `unnamed` is for one whose headings name no sensor."""
        against = _BACK if self._steps[_BACK] <= self._steps[_ON] else _ON
        for column in self._suspects:
            if self._tells_apart(column, self._changes[column.place], against, unnamed):
                name = brief(column.heading)
                options = " ".join(f"--by {brief(each)}" for each in (*by, column.heading))
                raise GrainwireError(
                    f"the rows seem to be of several sensors, which {name} tells apart:"
                    f" add {options}, or --skip {name}"
                )
        if self._restart:
            raise GrainwireError(
                f"line {self._restart}: the time goes back, as when a logger restarts, and nothing"
                " says when that was. Give a --start for each run, in their order, and add"
                " --time-format s if times such as 00:03:07 count from it"
            )
        if count := self._steps[against]:
            self._explain(count, *self._first[against])
        self._times.finish()

    def _tells_apart(
        self, column: Column, changes: Mapping[int, int], against: int, unnamed: bool
    ) -> bool:
        changed, rows = sum(changes.values()), sum(self._steps.values()) + 1
        names, named = len(column.different), may_name(column.heading)
        if not changed:
            return False
        by_heading = (
            column.heading.lower().endswith("id") if column.is_numeric else named or unnamed
        )
        if by_heading and names < rows:
            return True
        if names > max(rows / 2, _SOME_NAMES):
            return False
        # Sensors that report together, that stand one after another, or that take turns.
        together = 2 * changes[_SAME] >= max(changed, self._steps[_SAME])
        in_blocks = 2 * changes[against] >= changed and changes[against] == self._steps[against]
        return together or in_blocks or (2 if named else 3) * names <= rows <= 1.1 * changed + 1

    def _explain(self, count: int, line: int, last: int, time: int) -> None:
        turn = f"line {line}: the time turns from {format_time(last)} to {format_time(time)}"
        moment = self._times.on_the_wall(min(last, time))
        changeover = moment.weekday() == 6 and moment.hour < 4 and moment.month in (4, 10, 11)
        in_order = 4 * count <= sum(self._steps.values()) or count == 1
        if self._times.took_utc and changeover and in_order and abs(last - time) <= HOUR_MS:
            raise GrainwireError(
                f"{turn}, as when clocks go back: add the logger's --timezone, or --timezone UTC"
            )
        self._notes.add(
            f"{turn} (rows out of order: {count:,}). Each kept its time; if they are"
            " of several sensors, add --by, and if the clock was set, import each run by itself"
        )
