"""Which of a file's readings of one sensor the store has already."""

import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping

from ..oms.shape import Shape
from ..store.folder import DataFolder
from ..store.series.reader import HOUR_MS
from ..store.series.sensor import number, sensor_of, slots
from .choices import Notes

Item = tuple[int, str]  # a time, and the value: a list in JSON where the shape has several

_READ_AT_ONCE = 50_000


class Held:
    def __init__(self, folder: DataFolder, device: str, shape: Shape, notes: Notes) -> None:
        self._series, self._shape, self._notes = folder.series, shape, notes
        self._slots = slots(shape)
        # In any unit, since one copy of a file may name it and another not.
        sensors = [*folder.series.sensors(device, shape.observer_id), sensor_of(device, shape)]
        self._sensors = list({sensor.key: sensor for sensor in sensors}.values())
        # Of what retention has removed, only a count for each hour is left.
        self._removed: dict[int, int] = {}
        for rollup in folder.removal.rollups(device, shape.observer_id):
            hour = rollup["hour"] // HOUR_MS
            self._removed[hour] = max(self._removed.get(hour, 0), rollup["count"])

    def lacking(self, items: list[Item]) -> list[Item]:
        """`items` are in the order of their times."""
        since, until = items[0][0], items[-1][0] + 1
        plain = self._slots == {"": 0} and self._shape.width == 1
        numbers = [number(text) for _, text in items] if plain else [None]
        held: Counter[tuple[int, object]] = Counter()
        if None in numbers:
            keys = [self._key(text) for _, text in items]
            for sensor in self._sensors:
                found = self._series.readings(sensor, since, until)
                held.update((reading.time_ms, _key(reading.texts)) for reading in found)
        elif until - since > 1 and self._count(since, until) > _READ_AT_ONCE:
            # A few readings that are spread over a board's many.
            middle = bisect_left(items, ((since + until) // 2, ""))
            return self.lacking(items[:middle]) + self.lacking(items[middle:])
        else:
            keys = list(numbers)
            for sensor in self._sensors:
                held.update(self._series.samples(sensor, "", since, until))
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
                self._notes.count("readings left out of hours that retention has summarised")
            else:
                new.append(item)
        others = {time for (time, _), count in held.items() if count}
        self._notes.count(
            "readings added beside another value for the same time (another logger needs its own"
            " --device)",
            sum(time in others for time, _ in new),
        )
        return new

    def _count(self, since: int, until: int) -> int:
        found = (self._series.statistics(sensor, "", since, until) for sensor in self._sensors)
        return sum(statistics.size for statistics in found if statistics)

    def _key(self, text: str) -> object:
        values = [text] if self._shape.width == 1 else json.loads(text)
        return _key({channel: values[slot] for channel, slot in self._slots.items()})


def _key(texts: Mapping[str, str]) -> object:
    """21.50 is 21.5. Text in the context describes a reading, and does not tell it from another."""
    numbers = ((channel, text, number(text)) for channel, text in texts.items())
    return frozenset(
        (channel, text if value is None else value)
        for channel, text, value in numbers
        if value is not None or not channel
    )
