"""Which of a file's readings the store has already. A reading is known by its time and value.

So a renamed or overlapping file adds only what is new. Two equal rows of one file are two readings,
and a second import adds neither. Another value for a known time is added, with a note. What
retention has removed does not come back, up to the count in its hour's rollup.
"""

import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from itertools import chain

from ..store.readings.sensor import Sensor, number
from ..store.storage import Storage
from ..times import HOUR_MS

Item = tuple[int, str]  # a time, and the value: a list in JSON where the shape has several

_READ_AT_ONCE = 50_000


class StoredAlready:
    def __init__(
        self, folder: Storage, sensors: list[Sensor], slots: dict[str, int], width: int
    ) -> None:
        """The `sensors` have one name. `slots` has each channel's place among `width` values."""
        self.beside = 0  # new readings, at a time for which the store has another value
        self.summarised = 0
        self._sensors, self._slots, self._width = sensors, slots, width
        self._views = [folder.raw_series]
        if any(one.sensor == sensors[-1].observer_id for one in folder.corrections()):
            self._views.append(folder.series)  # an export has the corrected values
        # Of what retention has removed, only a count for each hour is left.
        self._removed: dict[int, int] = {}
        for rollup in folder.segments.rollups(sensors[-1].device, sensors[-1].observer_id):
            hour = rollup["hour"] // HOUR_MS
            self._removed[hour] = max(self._removed.get(hour, 0), rollup["count"])

    def lacking(self, items: list[Item]) -> list[Item]:
        """`items` are in the order of their times."""
        since, until = items[0][0], items[-1][0] + 1
        plain = self._slots == {"": 0} and self._width == 1
        numbers = [number(text) for _, text in items] if plain else [None]
        held: Counter[tuple[int, object]] = Counter()
        if None in numbers:
            keys = [self._key(text) for _, text in items]
            for view in self._views:
                found = (r for one in self._sensors for r in view.readings(one, since, until))
                held |= Counter((reading.time_ms, _key(reading.texts)) for reading in found)
        elif until - since > 1 and self._count(since, until) > _READ_AT_ONCE:
            # A few readings that are spread over a board's many.
            middle = bisect_left(items, ((since + until) // 2, ""))
            return self.lacking(items[:middle]) + self.lacking(items[middle:])
        else:
            keys = list(numbers)
            for view in self._views:
                samples = (view.samples(one, "", since, until) for one in self._sensors)
                held |= Counter(chain.from_iterable(samples))
        return self._without(items, keys, held) if held or self._removed else items

    def _without(
        self, items: list[Item], keys: list[object], held: Counter[tuple[int, object]]
    ) -> list[Item]:
        new = []
        for item, key in zip(items, keys, strict=True):
            if held[item[0], key]:
                held[item[0], key] -= 1
            elif self._removed.get(item[0] // HOUR_MS):
                self._removed[item[0] // HOUR_MS] -= 1
                self.summarised += 1
            else:
                new.append(item)
        others = {time for (time, _), count in held.items() if count}
        self.beside += sum(time in others for time, _ in new)
        return new

    def _count(self, since: int, until: int) -> int:
        found = (self._views[0].statistics(sensor, "", since, until) for sensor in self._sensors)
        return sum(statistics.size for statistics in found if statistics)

    def _key(self, text: str) -> object:
        values = [text] if self._width == 1 else json.loads(text)
        return _key({channel: values[slot] for channel, slot in self._slots.items()})


def _key(texts: Mapping[str, str]) -> object:
    """21.50 is 21.5. Text in the context describes a reading, and does not tell it from another."""
    numbers = ((channel, text, number(text)) for channel, text in texts.items())
    return frozenset(
        (channel, text if value is None else value)
        for channel, text, value in numbers
        if value is not None or not channel
    )
