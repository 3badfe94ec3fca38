"""What version 0.1 made of a table, so that a file which it imported adds nothing now.

It named sensors by one column at most, read a time from one text, and knew no zones by name.
"""

from collections.abc import Sequence
from contextlib import suppress

from ..choices import Choices
from ..history import History
from .dates import WallClock
from .layout import Layout
from .time_columns import Cells, TimeColumns, offset_in, plain_time
from .times import Times


class _Clock(WallClock):
    """One for all sensors. Rows of one time were of one hour, unless they came hourly."""

    def _which(self, early: int, late: int) -> int:
        if self._last is None:
            return early
        first, second, way = (late, early, -1) if self._step < 0 else (early, late, 1)
        ahead = (first - self._last) * way
        hourly = not self._repeats and abs(self._step) >= late - early
        return second if ahead < 0 or (ahead == 0 and hourly) else first


class FirstRelease:
    def __init__(self, history: History, layout: Layout, choices: Choices, times: Times) -> None:
        self._history = history
        self._times = None
        if history.has_first_release():
            told = [layout.column(name, "--time-column") for name in choices.time_column]
            self._columns = TimeColumns(told or plain_time(layout), {})
            heading = " ".join(layout.headings[place] for place in self._columns.whole)
            self._times = times.like(offset_in(heading), _Clock)

    def times(self, cells: Cells, today: Sequence[int | None]) -> list[int | None]:
        """Of the next rows. It is empty where that version imported nothing for this device."""
        if self._times is None:
            return []
        found = list(today)
        for at, text in enumerate(self._columns.texts(cells)):
            with suppress(ValueError):
                former = self._times.read(text)
                found[at] = found[at] and former
        return found

    def lacking(
        self,
        sensor: int,
        words: Sequence[str],
        times: Sequence[int | None],
        values: list[str | None],
    ) -> list[str | None]:
        """A sensor's values, with None for those that were imported then.

        `words` are the cells that name its rows, and last its column's heading.
        """
        *key, heading = words
        names = [*(f"{word} {heading}" for word in key if word), *filter(None, key), heading]
        # It took a UTF-8 file with one damaged line for Windows-1252.
        names += [name.encode().decode("cp1252", "replace") for name in names if not name.isascii()]
        pairs = zip(times, values, strict=True)
        items = {at: (t, value) for at, (t, value) in enumerate(pairs) if value and t is not None}
        held = self._history.held_as(sensor, names, sorted(items.values()))
        left = list(values)
        for at, item in items.items():
            if held[item]:
                held[item] -= 1
                left[at] = None
        return left
