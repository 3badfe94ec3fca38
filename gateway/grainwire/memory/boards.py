"""Sensors' readings as answers: one entry for a sensor, however many readings it stands for."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import groupby, islice
from typing import Any, NamedTuple

from ..store.filter import Filter
from ..store.memory.entries import Entry
from ..store.memory.index import Area, Match, Order, Point, Wanted
from ..store.readings.kinds import ANGLE, LEVEL
from ..store.readings.sensor import Reading, Sensor
from ..store.stats import statistics
from ..store.storage import Storage
from ..times import duration_text, milliseconds
from .placing import Placed
from .questions import words_among
from .wording import shown

READING = "reading"  # the kind of these entries
LABEL = "sensor"

_MAX_LOCATED = 5000  # readings of a riding sensor that one answer places
_MAX_VISITS = 200
_LOOKED_BACK = 200  # readings of a sensor of words that are searched for its changes
_SHOWN = 4  # channels with their ranges, or earlier words

Place = tuple[str, Point] | None
_REPORTS_READ = 2000  # readings of a sensor of words
_LEAST_COVERAGE = 1 / 3


class Spread(NamedTuple):
    size: int
    minimum: float
    maximum: float
    mean: float


def described(sensor: Sensor) -> str:
    names = (sensor.name, sensor.observer_type, sensor.subject, sensor.unit)
    return " ".join((*names, *sensor.channels))


def is_called(sensor: Sensor, name: str) -> bool:
    names = (sensor.observer_type, sensor.observer_id, sensor.device, sensor.name)
    return name in (*names, "sensors")


def span_of(placed: Placed, wanted: Wanted) -> tuple[float, float]:
    first, last = placed.stay.first_ms / 1000, placed.stay.last_ms / 1000
    return (
        first if wanted.after is None else max(first, wanted.after),
        last if wanted.before is None else min(last, wanted.before),
    )


def distance(areas: Sequence[Area], place: Place) -> float:
    """Infinite outside the areas."""
    for area in areas:
        if place and area.frame == place[0] and (found := area.distance(place[1])) <= area.radius:
            return found
    return math.inf


def candidates(sensors: list[Placed], wanted: Wanted) -> list[Placed]:
    if wanted.episode or wanted.label not in (None, LABEL) or wanted.not_label == LABEL:
        return []
    return [
        placed
        for placed in sensors
        if (span := span_of(placed, wanted))[0] <= span[1]
        and (wanted.layer is None or is_called(placed.stay.sensor, wanted.layer))
        and (not wanted.near or placed.track or distance(wanted.near, _fixed(placed)) < math.inf)
    ]


class Boards:
    def __init__(self, storage: Storage) -> None:
        self._storage, self._series = storage, storage.series

    def entries(
        self, sensors: list[Placed], wanted: Wanted, order: Order, count: int
    ) -> list[Entry]:
        """Of the likeliest sensors, in no order."""
        keys: dict[str, Callable[[Placed], float]] = {
            "nearest": lambda p: 0 if p.track else distance(wanted.near, _fixed(p)),
            "oldest": lambda p: span_of(p, wanted)[0],
            "newest": lambda p: -span_of(p, wanted)[1],
        }
        likely = sorted(candidates(sensors, wanted), key=keys[order])
        return list(islice(filter(None, (self.summary(p, wanted, order) for p in likely)), count))

    def latest(self, sensors: list[Placed]) -> list[Entry]:
        """Each one's last reading, alone."""
        last = {p.stay.sensor.key: p for p in sorted(sensors, key=lambda p: p.stay.last_ms)}
        readings = self._series.latest_of([p.stay.sensor for p in last.values()]) if last else []
        return [self.entry(last[reading.sensor.key], reading) for reading in readings]

    def last_within(self, sensors: list[Placed], wanted: Wanted) -> list[Entry]:
        return [
            self.entry(placed, reading)
            for placed in sensors
            for reading in self.read(
                placed.stay.sensor, milliseconds(*span_of(placed, wanted)), True, 1
            )
        ]

    def summary(self, placed: Placed, wanted: Wanted, order: Order) -> Entry | None:
        sensor, span = placed.stay.sensor, milliseconds(*span_of(placed, wanted))
        if placed.track and wanted.near:
            return self._passing(placed, wanted, order)
        if not (first := self.read(sensor, span, order != "oldest", 1)):
            return None
        if not (reading := first[0]).values:
            return self.entry(
                placed, reading, _changes(self.read(sensor, span, True, _LOOKED_BACK))
            )
        found = {
            c: self._series.statistics(sensor, c, *span) for c in list(reading.values)[:_SHOWN]
        }
        spreads = {c: Spread(*s[2:6]) for c, s in found.items() if s}
        since = min((s.first_ms for s in found.values() if s), default=reading.time_ms)
        if sensor.kind == LEVEL:
            return self.entry(placed, reading, _ranges(spreads, since), spreads)
        wanted_span = Filter(since_ms=span[0], until_ms=span[1])
        rows = statistics(self._storage, wanted_span, among=[sensor])[:_SHOWN]
        spreads |= {
            row["channel"]: spreads[row["channel"]]._replace(mean=row["mean"])
            for row in rows
            if row["channel"] in spreads and row["mean"] is not None
        }
        parts = (f"{row['channel']} {', '.join(suited(row))}".strip() for row in rows)
        return self.entry(placed, reading, _summary(spreads, since, parts), spreads)

    def read(
        self, sensor: Sensor, span: tuple[int, int], newest: bool, count: int
    ) -> list[Reading]:
        with closing(self._series.readings(sensor, *span, newest=newest)) as readings:
            return list(islice(readings, count))

    def entry(
        self,
        placed: Placed,
        reading: Reading,
        more: str = "",
        spreads: dict[str, Spread] | None = None,
    ) -> Entry:
        sensor, time = reading.sensor, reading.time_ms / 1000
        place = placed.at(time)
        about = sensor.subject if sensor.subject != sensor.observer_id else ""
        where = f" in {placed.stay.place}" if placed.stay.place else ""
        values = ", ".join(f"{channel} {text}".strip() for channel, text in reading.texts.items())
        values += f" {sensor.unit}" if sensor.unit else ""
        doubt = " (its time is unknown)" if reading.clock == "unknown" else ""
        detail = {
            "device": sensor.device,
            "sensor": sensor.observer_id,
            "unit": sensor.unit,
            "values": {c or "value": reading.values.get(c, t) for c, t in reading.texts.items()},
            "statistics": {c or "value": s._asdict() for c, s in (spreads or {}).items()},
        }
        return Entry(
            reading.address,
            READING,
            f"{sensor.name}{about and f' ({about})'}{where}: {values}{doubt}{more}",
            time,
            time,
            place and place[0],
            *(place[1] if place else (0.0, 0.0, 0.0)),
            layer=sensor.observer_type,
            label=LABEL,
            size=max((spread.size for spread in (spreads or {}).values()), default=1),
            detail=json.dumps(detail),
        )

    def _passing(self, placed: Placed, wanted: Wanted, order: Order) -> Entry | None:
        """Of the readings that a riding sensor took while it was in the area."""
        found = list(self._taken_within(placed, wanted, order != "oldest"))
        if not found:
            return None
        reading = (min(found, key=lambda pair: pair[0]) if order == "nearest" else found[0])[1]
        readings = sorted((r for _, r in found), key=lambda r: -r.time_ms)
        if not reading.values:
            return self.entry(placed, reading, _changes(readings))
        spreads, every = {}, [r.values for r in readings]
        for channel in list(reading.values)[:_SHOWN]:
            values = [numbers[channel] for numbers in every if channel in numbers]
            spreads[channel] = Spread(
                len(values), min(values), max(values), sum(values) / len(values)
            )
        return self.entry(placed, reading, _ranges(spreads, readings[-1].time_ms), spreads)

    def _taken_within(
        self, placed: Placed, wanted: Wanted, newest: bool
    ) -> Iterator[tuple[float, Reading]]:
        assert placed.track
        reach = math.hypot(*placed.point)
        wider = tuple(area._replace(radius=area.radius + reach) for area in wanted.near)
        visits = islice(placed.track.visits(wider, *span_of(placed, wanted)), _MAX_VISITS)
        left = _MAX_LOCATED
        for visit in visits if newest else reversed(list(visits)):
            if readings := self.read(placed.stay.sensor, milliseconds(*visit), newest, left):
                places = placed.track.places([r.time_ms / 1000 for r in readings], placed.point)
                for reading, place in zip(readings, places, strict=True):
                    if (found := distance(wanted.near, place)) < math.inf:
                        yield found, reading
            if not (left := left - len(readings)):
                return


def _fixed(placed: Placed) -> Place:
    return (placed.frame, placed.point) if placed.frame else None


def suited(row: dict[str, Any]) -> list[str]:
    """In words, what a row of statistics has for its sensor's kind."""
    unit = f" {row['unit']}".rstrip()
    if row["states"] is not None:
        spells = [
            f"{state} for {duration_text(seconds)}" for state, seconds in row["states"].items()
        ]
        return [*spells, f"{row['changes']} changes"]
    if row["increase"] is not None:
        return [f"increase {row['increase']:.10g}{unit}"]
    mean = "circular mean" if row["kind"] == ANGLE else "mean"
    return [] if row["mean"] is None else [f"{mean} {row['mean']:.6g}{unit}"]


def _ranges(spreads: dict[str, Spread], since_ms: int) -> str:
    parts = (
        f"{channel} {s.minimum:.10g} to {s.maximum:.10g}, mean {s.mean:.6g}".strip()
        for channel, s in spreads.items()
    )
    return _summary(spreads, since_ms, parts)


def _summary(spreads: dict[str, Spread], since_ms: int, parts: Iterable[str]) -> str:
    size = max((spread.size for spread in spreads.values()), default=1)
    return f"; {size} readings since {shown(since_ms / 1000)}: {'; '.join(parts)}" * (size > 1)


def _changes(newest_first: list[Reading]) -> str:
    runs = [list(run)[-1] for _, run in groupby(newest_first, lambda reading: reading.texts)]
    parts = (f"{' '.join(r.texts.values())} from {shown(r.time_ms / 1000)}" for r in runs[:_SHOWN])
    return f"; {', '.join(parts)}" if len(runs) > 1 else ""


class BoardSearch:
    def __init__(self, storage: Storage) -> None:
        self._series = storage.series
        self._boards = Boards(storage)
        self._reports_words: dict[tuple[str, str, str], bool] = {}
        self._reports = lru_cache(maxsize=256)(self._read_reports)

    def matches(
        self, sensors: list[Placed], words: tuple[str, ...], wanted: Wanted, count: int
    ) -> list[Match]:
        """Best first."""
        sensors = candidates(sensors, wanted) if words else []
        self._learn_kinds([placed.stay.sensor for placed in sensors])
        scored = [item for placed in sensors for item in self._scored(placed, words, wanted)]
        found: dict[str, Match] = {}
        for share, _, placed, reading in sorted(scored, key=lambda item: item[:2], reverse=True):
            if share < _LEAST_COVERAGE or len(found) >= count:
                break
            if match := self._match(share, placed, reading, wanted):
                found.setdefault(match.entry.address, match)
        return list(found.values())

    def _scored(
        self, placed: Placed, words: tuple[str, ...], wanted: Wanted
    ) -> Iterator[tuple[float, int, Placed, Reading | None]]:
        """The share of the words and the time, for the sensor and for each text that adds to it."""
        sensor, stay = placed.stay.sensor, placed.stay
        named = words_among(
            words, " ".join(filter(None, (described(sensor), stay.place, *stay.tags)))
        )
        yield len(named) / len(words), stay.last_ms, placed, None
        if self._reports_words.get(sensor.key):
            for text, reading in self._reports(
                sensor, milliseconds(*span_of(placed, wanted))
            ).items():
                if said := words_among(words, text) - named:
                    yield len(named | said) / len(words), reading.time_ms, placed, reading

    def _match(
        self, share: float, placed: Placed, reading: Reading | None, wanted: Wanted
    ) -> Match | None:
        boards = self._boards
        entry = (
            boards.entry(placed, reading) if reading else boards.summary(placed, wanted, "newest")
        )
        if entry is None:
            return None
        place = (entry.frame, entry.point) if entry.frame else None
        if wanted.near and distance(wanted.near, place) == float("inf"):
            return None
        return Match(entry, share, None, share)

    def _learn_kinds(self, sensors: list[Sensor]) -> None:
        if unknown := [sensor for sensor in sensors if sensor.key not in self._reports_words]:
            self._reports_words |= {sensor.key: False for sensor in unknown}
            self._reports_words |= {
                r.sensor.key: not r.values for r in self._series.latest_of(unknown)
            }

    def _read_reports(self, sensor: Sensor, span: tuple[int, int]) -> dict[str, Reading]:
        """The last reading with each text."""
        readings = self._boards.read(sensor, span, True, _REPORTS_READ)
        return {" ".join(reading.texts.values()): reading for reading in reversed(readings)}
