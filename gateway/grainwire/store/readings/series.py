"""A sensor's numbers over time: one by one, in buckets for a chart, or as statistics."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from typing import NamedTuple, Protocol

from ...times import HOUR_MS
from .corrections import ALWAYS
from .sensor import Reading, Sensor, Stay, joined
from .tally import Column, Rollup, Tally, tallied

_READ_ONE_BY_ONE = 250_000  # above this many readings, a chart is drawn from summaries

Run = tuple[list[int], list[float]]  # times in order, and their values


class Bucket(NamedTuple):
    first_ms: int
    last_ms: int
    size: int
    minimum: float
    maximum: float
    total: float

    @property
    def mean(self) -> float:
        return min(max(self.total / self.size, self.minimum), self.maximum)


class Statistics(NamedTuple):
    first_ms: int
    last_ms: int
    size: int
    minimum: float
    maximum: float
    mean: float
    minimum_ms: int  # the start of its hour, where retention has removed the reading
    maximum_ms: int


class Source(Protocol):
    """What a `Series` is read from. A range includes its start and not its end."""

    def snapshot(self) -> AbstractContextManager[None]: ...

    def descriptions(self, device: str | None, observer_id: str | None) -> Iterable[Sensor]:
        """Every way in which such sensors have been described, oldest first."""

    def stays(self) -> list[Stay]: ...

    def newest(self, sensors: list[Sensor]) -> list[Reading]:
        """The last reading of each that has one."""

    def readings(
        self, sensor: Sensor, since: int, until: int, newest: bool
    ) -> Generator[Reading, None, None]: ...

    def runs(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Run]:
        """Every number once. The runs come in any order, and may overlap."""

    def summaries(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Bucket]:
        """The numbers of `runs`, each in one bucket of an hour or less."""

    def rollups(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Bucket]:
        """What retention has left of the whole hours in the range."""


class Numbers(Protocol):
    """What statistics ask of a database. It is all as it was stored."""

    def readings(
        self, sensor: Sensor, since: int, until: int, newest: bool
    ) -> Generator[Reading, None, None]: ...

    def columns(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Column]:
        """Every value once. They come in any order, and may overlap."""

    def tallies(
        self,
        sensor: Sensor,
        channel: str,
        edges: Sequence[int],
        hourly: bool,
        radians: float | None,
    ) -> Iterator[Tally]:
        """The numbers from the first edge to the last. None crosses an edge or, if asked, an hour.

        Those that are kept ready may lack their order and their angles.
        """
        for column in self.columns(sensor, channel, edges[0], edges[-1]):
            yield from tallied(column, edges, radians)

    def rolled_up(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Rollup]:
        """Of the hours that start in the range."""
        return iter(())

    def rolled_up_between(self, sensor: Sensor) -> list[int]:
        """The start of its first such hour and the end of its last, if it has any."""
        return []


class StoredSource(Source, Numbers, Protocol):
    """All that a database gives."""


class Feed(Protocol):
    """The readings that any process commits from now on, but for imported history."""

    def poll(self, limit: int = 10_000, *, last_only: bool = False) -> list[Reading]:
        """What is new, a sensor's in the order of arrival. Past about `limit`, the rest waits.

        With `last_only`, each stored run of a sensor gives just its last reading.
        """


class Series:
    """A range's ends may be None. The channel "" is a sensor's `object`."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def sensors(self, device: str | None = None, observer_id: str | None = None) -> list[Sensor]:
        found = defaultdict(list)
        with self._source.snapshot():
            for sensor in self._source.descriptions(device, observer_id):
                found[sensor.key].append(sensor)
        return [joined(found[key]) for key in sorted(found)]

    def stays(self) -> list[Stay]:
        """Where each sensor has been. Cheap while no reading is new."""
        with self._source.snapshot():
            return self._source.stays()

    def latest(self, sensor: Sensor) -> Reading | None:
        return next(iter(self.latest_of([sensor])), None)

    def latest_of(self, sensors: list[Sensor]) -> list[Reading]:
        with self._source.snapshot():
            return self._source.newest(sensors)

    def readings(
        self,
        sensor: Sensor,
        since_ms: int | None = None,
        until_ms: int | None = None,
        *,
        newest: bool = False,
    ) -> Generator[Reading, None, None]:
        """In order of time. It holds a snapshot, so close it if you stop early."""
        with self._source.snapshot():
            yield from self._source.readings(sensor, *_range(since_ms, until_ms), newest)

    def samples(
        self, sensor: Sensor, channel: str, since_ms: int | None, until_ms: int | None
    ) -> Iterator[tuple[int, float]]:
        """Times and values, in order. The whole range is read at once."""
        with self._source.snapshot():
            runs = list(self._source.runs(sensor, channel, *_range(since_ms, until_ms)))
        return heapq.merge(*(zip(*run, strict=True) for run in runs), key=lambda pair: pair[0])

    def buckets(
        self, sensor: Sensor, channel: str, since_ms: int | None, until_ms: int | None, count: int
    ) -> list[Bucket]:
        """At most `count`, in order, and none for a stretch with no readings."""
        asked = (sensor, channel, *_range(since_ms, until_ms))
        with self._source.snapshot():
            parts = list(self._source.summaries(*asked))
            rollups = list(self._source.rollups(*asked))
            if not parts + rollups:
                return []
            whole = merged(parts + rollups)
            start = whole.first_ms
            width = (whole.last_ms - start) // max(count, 1) + 1
            if sum(part.size for part in parts) <= _READ_ONE_BY_ONE:
                parts = [b for run in self._source.runs(*asked) for b in cut(run, start, width)]
        groups: dict[int, list[Bucket]] = {}
        for part in parts + rollups:
            groups.setdefault((part.first_ms - start) // width, []).append(part)
        return [merged(groups[place]) for place in sorted(groups)]

    def statistics(
        self, sensor: Sensor, channel: str, since_ms: int | None, until_ms: int | None
    ) -> Statistics | None:
        asked = (sensor, channel, *_range(since_ms, until_ms))
        with self._source.snapshot():
            parts = sorted([*self._source.summaries(*asked), *self._source.rollups(*asked)])
            if not parts:
                return None
            whole = merged(parts)
            times = [self._when(sensor, channel, parts, v) for v in (whole.minimum, whole.maximum)]
        return Statistics(*whole[:5], whole.mean, *times)

    def _when(self, sensor: Sensor, channel: str, parts: list[Bucket], extreme: float) -> int:
        part = next(part for part in parts if extreme in (part.minimum, part.maximum))
        runs = self._source.runs(sensor, channel, part.first_ms, part.last_ms + 1)
        found = [times[values.index(extreme)] for times, values in runs if extreme in values]
        return min(found, default=part.first_ms)


def merged(buckets: Iterable[Bucket]) -> Bucket:
    first, last, size, minimum, maximum, total = zip(*buckets, strict=True)
    return Bucket(min(first), max(last), sum(size), min(minimum), max(maximum), sum(total))


def cut(run: Run, start: int = 0, width: int = HOUR_MS) -> Iterator[Bucket]:
    """A run's buckets, on a grid that passes through `start`."""
    times, values = run
    at = 0
    while at < len(times):
        end = bisect_left(times, times[at] + width - (times[at] - start) % width, at)
        part = values[at:end]
        yield Bucket(times[at], times[end - 1], end - at, min(part), max(part), sum(part))
        at = end


def clipped(run: Run, since: int, until: int) -> Run:
    times, values = run
    part = slice(bisect_left(times, since), bisect_left(times, until))
    return times[part], values[part]


def hours_in(hours: Iterable[int], since: int, until: int) -> Iterator[tuple[int, int]]:
    """The parts of a range that lie in these hours, with neighbours joined up to a day."""
    for _, run in groupby(enumerate(sorted(hours)), lambda p: (p[1] - p[0], p[1] // 24)):
        joined_hours = [hour for _, hour in run]
        yield max(since, joined_hours[0] * HOUR_MS), min(until, (joined_hours[-1] + 1) * HOUR_MS)


def _range(since_ms: int | None, until_ms: int | None) -> tuple[int, int]:
    since, until = (
        -ALWAYS if since_ms is None else since_ms,
        ALWAYS if until_ms is None else until_ms,
    )
    return max(-ALWAYS, min(since, ALWAYS)), max(-ALWAYS, min(until, ALWAYS))
