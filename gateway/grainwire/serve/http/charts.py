"""What a chart of one sensor draws, in the form that suits its kind.

A level is a line of each pixel's mean, in a band of its extremes. A counter or a total is bars of
its increase, an angle its mean on the circle, and a state bands of colour. Long spans come from
summaries; states other than 0 and 1 have none, and are then sampled.
"""

import random
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import timezone, tzinfo
from itertools import pairwise
from typing import Any

from ...oms.errors import ArgumentError
from ...store.filter import Filter
from ...store.readings.kinds import ANGLE, LEVEL, STATE
from ...store.readings.sensor import Reading
from ...store.readings.series import Bucket, Series
from ...store.readings.states import state_of
from ...store.stats import along
from ...times import HOUR_MS, duration_ms, parse_zone, span_starts
from .operation import API, SINCE, UNTIL, Call, Json, Operation, Refusal, count, text
from .readings import ONE_SENSOR, SUBJECT, VALUES, columns_of, gaps, one_sensor

_STEPS = (
    *("1s", "2s", "5s", "15s", "30s", "1min", "2min", "5min", "15min", "30min"),
    *("1h", "2h", "3h", "6h", "12h", "1d", "1w", "1mo", "1y"),
)
_MOST_POINTS = 5000
_PIXELS_A_BAR = 2.5
_MOST_READ = 150_000  # readings, one by one, which for states takes about half a second
_COUNTED_IN = 12  # parts of a span
_SAMPLES = 200  # each opens a segment


class _Chart:
    def __init__(self, call: Call) -> None:
        given, self._storage = call.given, call.storage
        self.sensor, self._is_raw = one_sensor(call), given["values"] == "raw"
        self._series: Series = self._storage.raw_series if self._is_raw else self._storage.series
        self._since, self._until, self._points = given["since"], given["until"], given["points"]
        if self._since == self._until:
            raise Refusal(400, "the span is empty: until must be after since")
        self._rolled_up = self._storage.source.rolled_up_between(self.sensor)
        self._stores_zone = self._storage.settings.zone()
        self._zone: tzinfo = self._stores_zone or timezone.utc
        with suppress(ArgumentError):  # a browser may name a zone that is unknown here
            self._zone = self._stores_zone or parse_zone(given["timezone"] or "UTC")

    def answer(self) -> Json:
        latest = self._first(None, None, newest=True)
        texts = latest.texts.keys() - latest.values.keys() if latest else set()
        return {
            "sensor": self.sensor._asdict(),
            "timezone": str(self._zone),
            "is_stores_timezone": self._stores_zone is not None,
            "rolled_up": self._rolled_up or None,
            "channels": [self._channel(name, name in texts) for name in self.sensor.channels],
        }

    def _channel(self, name: str, is_text: bool) -> Json:
        kind = self.sensor.kind
        if kind == LEVEL or (is_text and kind != STATE):
            buckets = self._buckets(name)
            if is_text and not buckets:
                kind = STATE
            elif kind == LEVEL:
                return self._level(name, buckets)
        size = self._size()
        if kind == STATE and size > _MOST_READ:
            return {"name": name, "kind": kind} | self._estimated_states(name)
        step, edges = self._steps(kind, size)
        rows = along(self._storage, self.sensor._replace(kind=kind), name, edges, raw=self._is_raw)
        return {"name": name, "kind": kind, "step": step} | _stepped(kind, edges, rows)

    def _level(self, name: str, buckets: list[Bucket]) -> Json:
        """With the reading beyond each end, so that the line reaches the chart's sides."""
        length = self._until - self._since
        before = self._first(self._since - length, self._since, newest=True)
        after = self._first(self._until, self._until + length)
        whole = [*_alone(before, name), *buckets, *_alone(after, name)] if buckets else []
        return columns_of(name, whole, self._points) | {"kind": LEVEL}

    def _estimated_states(self, name: str) -> Json:
        """Where there are too many to read. Summaries serve for 0 and 1; others are sampled."""
        buckets = self._buckets(name)
        if buckets and all({one.minimum, one.maximum} <= {0, 1} for one in buckets):
            return {"estimate": "summaries"} | _columns(map(_two_states, buckets))
        chance, rows = random.Random(self._since // HOUR_MS), []
        for start, end in pairwise(self._even_edges(min(self._points, _SAMPLES))):
            at = chance.randrange(start, end)  # or a daily rhythm might be met at one hour only
            found = self._first(at, end) or self._first(start, at, newest=True)
            if found and name in found.texts:
                row = {"start_ms": start, "end_ms": end, "count": 1}
                row |= {"first_ms": found.time_ms, "last_ms": found.time_ms}
                rows.append(row | {"states": {state_of(found.texts[name]): (end - start) / 1000}})
        return {"estimate": "sample"} | _columns(rows)

    def _size(self) -> int:
        """How many readings the span has, counted only until they are too many to read."""
        size = 0
        for since, until in pairwise(self._even_edges(_COUNTED_IN)):
            if size <= _MOST_READ:
                wanted = Filter(*self.sensor[:2], since_ms=since, until_ms=until)
                size += self._storage.queries.count(wanted)
        return size

    def _buckets(self, name: str) -> list[Bucket]:
        return self._series.buckets(self.sensor, name, self._since, self._until, self._points)

    def _steps(self, kind: str, size: int) -> tuple[str | None, list[int]]:
        """A step of the clock or the calendar, and the edges. The span cuts the first and last."""
        least, is_dense = (self._until - self._since) / self._points, size > _MOST_READ
        if kind not in (ANGLE, STATE):
            least = max(least * _PIXELS_A_BAR, self._pause_ms(size))
        elif least < 1000 and not is_dense:
            return None, self._even_edges(self._points)
        pruned = (
            self._rolled_up
            and self._since < self._rolled_up[1]
            and self._rolled_up[0] < self._until
        )
        least = max(least, HOUR_MS if is_dense or pruned else 0)
        step = next((one for one in _STEPS if (duration_ms(one) or 0) >= least), _STEPS[-1])
        starts = span_starts(step, self._zone, self._since, self._until, _MOST_POINTS)
        if is_dense and step.endswith("h"):  # summaries are of UTC's hours, and some zones' differ
            starts = [start - start % HOUR_MS for start in starts]
        inner = (start for start in starts if self._since < start < self._until)
        return step, [self._since, *inner, self._until]

    def _pause_ms(self, size: int) -> float:
        """Between readings, less their jitter. A narrower bar would hold a longer rise."""
        first, last = (self._first(self._since, self._until, newest) for newest in (False, True))
        return 0.9 * (last.time_ms - first.time_ms) / max(size - 1, 1) if first and last else 0

    def _even_edges(self, most: int) -> list[int]:
        width = -(-(self._until - self._since) // most)
        return [*range(self._since, self._until, width), self._until]

    def _first(self, since: int | None, until: int | None, newest: bool = False) -> Reading | None:
        with closing(self._series.readings(self.sensor, since, until, newest=newest)) as found:
            return next(found, None)


def _alone(reading: Reading | None, channel: str) -> list[Bucket]:
    if reading is None or (value := reading.values.get(channel)) is None:
        return []
    return [Bucket(reading.time_ms, reading.time_ms, 1, value, value, value)]


def _two_states(bucket: Bucket) -> Json:
    seconds = (bucket.last_ms + 1 - bucket.first_ms) / 1000
    shares = {"0": 1 - bucket.mean, "1": bucket.mean}
    row = {"start_ms": bucket.first_ms, "end_ms": bucket.last_ms + 1, "count": bucket.size}
    row |= {"first_ms": bucket.first_ms, "last_ms": bucket.last_ms}
    return row | {"states": {state: share * seconds for state, share in shares.items() if share}}


def _stepped(kind: str, edges: list[int], rows: list[Json]) -> Json:
    suited = {ANGLE: ("mean",), STATE: ("states", "changes")}.get(kind, ("increase",))
    held = [
        {"start_ms": start, "end_ms": end}
        | {name: row[name] for name in ("first_ms", "last_ms", "count", *suited)}
        for (start, end), row in zip(pairwise(edges), rows, strict=True)
        if row["count"] or row["states"]
    ]
    if kind == STATE:  # time in no state is its gap
        return _columns(held)
    buckets = [Bucket(row["first_ms"], row["last_ms"], row["count"], 0, 0, 0) for row in held]
    return _columns(held) | {"gaps": list(gaps(buckets, (edges[-1] - edges[0]) / len(rows)))}


def _columns(rows: Iterable[Json]) -> Json:
    found: dict[str, list[Any]] = {name: [] for name in ("first_ms", "last_ms", "count", "gaps")}
    for row in rows:
        for name, cell in row.items():
            found.setdefault(name, []).append(cell)
    return found


def _chart(call: Call) -> Json:
    with call.storage.database.snapshot():
        return _Chart(call).answer()


OPERATION = Operation(
    "getChart",
    f"{API}/chart",
    "A sensor as the page draws it: a level's buckets, or steps of an increase, angle or state",
    _chart,
    "Chart",
    (
        *ONE_SENSOR,
        SUBJECT,
        *(SINCE._replace(required=True), UNTIL._replace(required=True)),
        count("points", "The chart's width in pixels", 1000, _MOST_POINTS),
        text("timezone", "Where days begin, if the store has no time zone"),
        VALUES,
    ),
)
