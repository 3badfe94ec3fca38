"""Readings as people are to see them: under their devices' present names, and corrected.

What is stored never changes. Every view of values looks through a `Lens`.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from functools import cache, cached_property
from typing import Any

from ...oms.grain import Grain
from ...times import HOUR_MS
from ..devices import Devices
from ..names import Names
from .corrections import ALWAYS, Correction, Course, Stretch, described
from .kinds import COUNTER, TOTAL, guessed
from .sensor import Reading, Sensor, Stay, joined, number, reading_of, renamed
from .series import Bucket, Feed, Run, Source, cut, hours_in

Key = tuple[str, str, str]


class Lens:
    """The names and the corrections as they stand when it is made."""

    def __init__(
        self,
        source: Source,
        devices: Devices,
        names: Callable[[], Names],
        corrections: Iterable[Correction],
    ) -> None:
        self._source, self._devices, self._current_names = source, devices, names
        self._corrections: dict[tuple[str, str], list[Correction]] = defaultdict(list)
        for one in corrections:
            self._corrections[one.device, one.sensor].append(one)
        self._sensors: dict[Sensor, Sensor] = {}
        self._courses: dict[tuple[Sensor, str], Course] = {}
        self._is_signed: dict[Key, bool] = {}  # for a meter that is taken for a counter

    def in_effect(self, sensor: Sensor) -> Sensor:
        """With its kind and range. It must have all that its descriptions declare."""
        kind, valid = described(self._of(sensor), None, sensor.kind, sensor.valid)
        if not kind:
            kind = guessed(sensor.observer_id, sensor.observer_type, sensor.unit)
            kind = TOTAL if kind == COUNTER and self._goes_below_zero(sensor) else kind
        return sensor._replace(kind=kind, valid=valid)

    def sensor(self, as_read: Sensor) -> Sensor:
        """The same, for a sensor as one of its readings describes it."""
        if as_read not in self._sensors:
            with self._source.snapshot():
                known = self._source.descriptions(as_read.device, as_read.observer_id)
                whole = self.in_effect(
                    joined([as_read, *(one for one in known if one.key == as_read.key)])
                )
            self._sensors[as_read] = as_read._replace(kind=whole.kind, valid=whole.valid)
        return self._sensors[as_read]

    def course(self, sensor: Sensor, channel: str) -> Course:
        """Of a sensor that has the range in effect."""
        if (sensor, channel) not in self._courses:
            self._courses[sensor, channel] = Course(self._of(sensor), channel, sensor.valid)
        return self._courses[sensor, channel]

    def named(self, stored: Reading) -> Reading:
        """From one as its grain has it, under its device's present name."""
        name = stored.sensor.device
        owner = name and self._names.owner(name, stored.time_ms, stored.boot)
        return renamed(stored, self._homes.get(owner.id, (owner.name,))[0]) if owner else stored

    def reading(self, stored: Reading) -> Reading | None:
        """The same, and corrected. None if no value of it is left."""
        sensor = self.named(stored).sensor
        if self._is_signed.get(sensor.key) is False and min(stored.values.values(), default=0) < 0:
            self._is_signed[sensor.key] = True
            self._sensors.clear()
        return self.corrected(stored, self.sensor(sensor))

    def shown(self, grain: Grain, *, raw: bool = False, even_empty: bool = False) -> Grain | None:
        """A reading's grain with its fields as they are to be seen. Any other stays as it is.

        None if no value of it is left. Its bytes and its address are still the stored ones.
        """
        if (stored := reading_of(grain)) is None:
            return grain
        seen = self.named(stored) if raw else self.reading(stored)
        if not (seen or even_empty):
            return None
        name = ((seen or self.named(stored)).sensor.device or "").partition("@")[0]
        texts = seen.texts if seen else {}
        if texts == stored.texts and name == stored.sensor.key[0]:
            return grain
        fields = dict(grain.fields)
        context = dict(fields.get("context") or {}) | ({"gw:device": name} if name else {})
        for channel in stored.texts:
            holder, key = (context, channel) if channel else (fields, "object")
            if channel in texts:
                holder[key] = texts[channel]
            else:
                del holder[key]
        return grain._replace(fields=fields | {"context": context})

    def remark(self, grain: Grain) -> dict[str, Any]:
        """What stands beside a whole grain that is not seen as it is stored."""
        if (stored := reading_of(grain)) is None:
            return {}
        if (seen := self.reading(stored)) is None:
            return {"discarded": True}
        return (
            {}
            if seen.texts == stored.texts
            else {"corrected": {c or "object": t for c, t in seen.texts.items()}}
        )

    def corrected(self, stored: Reading, sensor: Sensor) -> Reading | None:
        texts = stored.texts
        if sensor.valid or sensor.key[:2] in self._corrections:
            shown = ((c, self._text(sensor, c, stored.time_ms, text)) for c, text in texts.items())
            texts = {channel: text for channel, text in shown if text is not None}
        own = stored.sensor._replace(device=sensor.device, kind=sensor.kind, valid=sensor.valid)
        return stored._replace(sensor=own, texts=texts) if texts else None

    def _text(self, sensor: Sensor, channel: str, time_ms: int, text: str) -> str | None:
        course, value = self.course(sensor, channel), number(text)
        if course.is_discarded(time_ms) or not (value is None or course.admits(value)):
            return None
        calibration = course.at(time_ms)
        return calibration.applied(text) if calibration and value is not None else text

    def _of(self, sensor: Sensor) -> list[Correction]:
        return [
            c for c in self._corrections.get(sensor.key[:2], ()) if c.unit in (None, sensor.unit)
        ]

    def _goes_below_zero(self, sensor: Sensor) -> bool:
        if sensor.key not in self._is_signed:
            self._is_signed[sensor.key] = any(
                bucket.minimum < 0
                for channel in sensor.channels
                for bucket in self._source.summaries(sensor, channel, -ALWAYS, ALWAYS)
            )
        return self._is_signed[sensor.key]

    @cached_property
    def _names(self) -> Names:
        return self._current_names()

    @cached_property
    def _homes(self) -> dict[bytes, tuple[str, str]]:
        return self._devices.homes()


class CorrectedSource(Source):
    def __init__(self, stored: Source, lens: Callable[[], Lens]) -> None:
        self._stored = stored
        self._lens = lens

    def snapshot(self) -> AbstractContextManager[None]:
        return self._stored.snapshot()

    def descriptions(self, device: str | None, observer_id: str | None) -> Iterable[Sensor]:
        found = defaultdict(list)
        for sensor in self._stored.descriptions(device, observer_id):
            found[sensor.key].append(sensor)
        return list(map(self._lens().in_effect, map(joined, found.values())))

    def stays(self) -> list[Stay]:
        lens = self._lens()
        return [stay._replace(sensor=lens.sensor(stay.sensor)) for stay in self._stored.stays()]

    def newest(self, sensors: list[Sensor]) -> list[Reading]:
        lens, by_key = self._lens(), {sensor.key: sensor for sensor in sensors}
        found: list[Reading] = []
        for stored in self._stored.newest(sensors):
            sensor = by_key[stored.sensor.key]
            if (last := lens.corrected(stored, sensor)) is None:
                with closing(self.readings(sensor, -ALWAYS, ALWAYS, True)) as earlier:
                    last = next(earlier, None)
            found += filter(None, [last])
        return found

    def readings(
        self, sensor: Sensor, since: int, until: int, newest: bool
    ) -> Generator[Reading, None, None]:
        lens = self._lens()
        # This course has only what concerns every channel, so a long discard is not read through.
        stretches = list(lens.course(sensor, "\0").stretches(since, until))
        for start, end, _ in reversed(stretches) if newest else stretches:
            with closing(self._stored.readings(sensor, start, end, newest)) as stored:
                yield from filter(None, (lens.corrected(one, sensor) for one in stored))

    def runs(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Run]:
        course = self._lens().course(sensor, channel)
        for stretch in course.stretches(since, until):
            yield from self._runs(sensor, channel, course, stretch)

    def summaries(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Bucket]:
        """An hour with a value out of range is read, since its summary has that value in it."""
        course = self._lens().course(sensor, channel)
        if course.changes_nothing:
            yield from self._stored.summaries(sensor, channel, since, until)
            return
        for start, end, calibration in course.stretches(since, until):
            buckets = list(self._stored.summaries(sensor, channel, start, end))
            wraps = bool(calibration and calibration.turn)
            unfit = {
                bucket.first_ms // HOUR_MS
                for bucket in buckets
                if wraps or not course.admits(bucket.minimum, bucket.maximum)
            }
            fit = (bucket for bucket in buckets if bucket.first_ms // HOUR_MS not in unfit)
            yield from (_calibrated(bucket, calibration) for bucket in fit)
            for span in hours_in(unfit, start, end):
                for run in self._runs(sensor, channel, course, Stretch(*span, calibration)):
                    yield from cut(run)

    def rollups(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Bucket]:
        course = self._lens().course(sensor, channel)
        for hour in self._stored.rollups(sensor, channel, since, until):
            kept = list(course.stretches(hour.first_ms, hour.last_ms + 1))
            if kept and course.admits(hour.minimum, hour.maximum):
                yield _calibrated(hour, max(kept, key=lambda s: s.until - s.since).calibration)

    def _runs(
        self, sensor: Sensor, channel: str, course: Course, stretch: Stretch
    ) -> Iterator[Run]:
        calibrated = cache(stretch.calibration.on) if stretch.calibration else None
        for times, values in self._stored.runs(sensor, channel, *stretch[:2]):
            if values and course.valid and not course.admits(min(values), max(values)):
                kept = [at for at, value in enumerate(values) if course.admits(value)]
                times, values = [times[at] for at in kept], [values[at] for at in kept]
            yield times, list(map(calibrated, values)) if calibrated else values


def _calibrated(bucket: Bucket, calibration: Correction | None) -> Bucket:
    if calibration is None:
        return bucket
    low, high = sorted(map(calibration.on, (bucket.minimum, bucket.maximum)))
    total = bucket.total * float(calibration.scale) + bucket.size * float(calibration.offset)
    return bucket._replace(minimum=low, maximum=high, total=total)


class CorrectedFeed(Feed):
    def __init__(self, stored: Feed, lens: Callable[[], Lens]) -> None:
        self._stored = stored
        self._lens = lens

    def poll(self, limit: int = 10_000, *, last_only: bool = False) -> list[Reading]:
        found = self._stored.poll(limit, last_only=last_only)
        return list(filter(None, map(self._lens().reading, found))) if found else []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stored, name)
