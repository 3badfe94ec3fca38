"""Pose streams: where a moving frame was at any moment.

A pose is a row of time, x, y, z, and a quaternion's x, y, z, w.

Positions are interpolated linearly, and orientations along the shorter arc. A sensor of the type
`pose` is a stream too, with the channels `x` and `y` in metres, and perhaps `z` and `yaw`, or `qx`
to `qw`. Its `frame_id` is the map, and its `subject`, if it has one, the moving frame.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing
from itertools import islice, product
from typing import Any

import numpy as np

from ..oms.errors import ArgumentError, brief
from ..store.grains import Grains
from ..store.memory.entries import DEFAULT_FRAME, POSES, POSES_SPAN, Entry
from ..store.memory.index import Area, MemoryIndex, Point, Wanted
from ..store.readings.sensor import Sensor
from ..store.readings.series import Series
from ..times import milliseconds
from .checks import number
from .nodes import Array

Span = tuple[float, float]
Poses = tuple[Array, list[str]]  # in order of time, with the frame that each is in

LEVEL = (0.0, 0.0, 0.0, 1.0)  # the quaternion of no rotation: x, y, z, w
_A_GRAIN = 256
_HOLD_S = 1.0  # how long before the first pose and after the last one it still stands
_PARKED_M = 0.1  # a gap of any length is bridged if the robot moved no more than this
_MAX_STRETCHES = 400  # of the stream, newest first, that are searched for visits to an area
_MAX_POSES = 200_000


def quaternion(yaw: Any = None, orientation: Any = None) -> tuple[float, ...]:
    """From an angle about z in radians, or from x, y, z and w."""
    if orientation is None:
        half = 0.0 if yaw is None else number("yaw", yaw) / 2
        return 0.0, 0.0, math.sin(half), math.cos(half)
    if yaw is not None:
        raise ArgumentError("give a yaw or an orientation, not both")
    parts = [number("an orientation", part) for part in np.ravel(orientation)]
    if len(parts) != 4 or not (length := math.hypot(*parts)):
        raise ArgumentError(f"an orientation is a quaternion x, y, z, w, not {brief(orientation)}")
    return tuple(part / length for part in parts)


def rotated(quaternions: Array, vectors: Any) -> Array:
    """Either may be one, or one a row."""
    axes = quaternions[..., :3]
    twice = 2 * np.cross(axes, vectors)
    turned: Array = vectors + quaternions[..., 3:] * twice + np.cross(axes, twice)
    return turned


def stretches(body: str, frame: str, poses: Array) -> Iterator[tuple[Entry, bytes]]:
    """What goes into grains. Each starts where the one before ended, and ends at its `point`."""
    start = 0
    while True:
        in_time = int(np.searchsorted(poses[:, 0], poses[start, 0] + POSES_SPAN, "right"))
        end = min(start + _A_GRAIN, in_time)
        part = poses[start:end]
        radius = float(np.linalg.norm(part[:, 1:4] - part[-1, 1:4], axis=1).max())
        first, last, (x, y, z) = float(part[0, 0]), float(part[-1, 0]), part[-1, 1:4].tolist()
        entry = Entry("", POSES, body, first, last, frame, x, y, z, radius, body, size=len(part))
        yield entry, part.astype("<f8").tobytes()
        if end == len(poses):
            return
        start = end - 1 if end - 1 > start else end


class Track(ABC):
    def __init__(self, max_gap: float) -> None:
        self._max_gap = max_gap

    @abstractmethod
    def poses(self, since: float, until: float) -> Poses:
        """With the one before and the one after."""

    @abstractmethod
    def near(self, areas: tuple[Area, ...], since: float, until: float) -> list[Span]:
        """Spans that hold every moment in one of the areas, and maybe others."""

    @abstractmethod
    def path(self, since: float, until: float, count: int) -> list[Entry]:
        """About so many places along the way, the last one included."""

    def places(self, times: list[float], offset: Point) -> list[tuple[str, Point] | None]:
        """Where a point that rides at `offset` was at each time; None where that is not known."""
        poses, frames = self.poses(min(times), max(times))
        if not frames:
            return [None] * len(times)
        at = np.array(times)
        late = np.searchsorted(poses[:, 0], at).clip(0, len(poses) - 1)
        early = np.where(poses[late, 0] <= at, late, np.maximum(late - 1, 0))
        gap = poses[late, 0] - poses[early, 0]
        moved = np.linalg.norm(poses[late, 1:4] - poses[early, 1:4], axis=1)
        names = np.array(frames)
        bridged = (gap > 0) & (names[early] == names[late])
        bridged &= (gap <= self._max_gap) | (moved <= _PARKED_M)
        closest = np.where(at - poses[early, 0] <= poses[late, 0] - at, early, late)
        known = bridged | (np.abs(poses[closest, 0] - at) <= _HOLD_S)
        early, late = np.where(bridged, early, closest), np.where(bridged, late, closest)
        share = np.where(bridged, (at - poses[early, 0]) / np.maximum(gap, 1e-12), 0)[:, None]
        points = poses[early, 1:4] * (1 - share) + poses[late, 1:4] * share
        points += rotated(_slerp(poses[early, 4:], poses[late, 4:], share), np.array(offset))
        return [
            (frames[index], (x, y, z)) if is_known else None
            for index, (x, y, z), is_known in zip(early, points.tolist(), known, strict=True)
        ]

    def visits(self, areas: tuple[Area, ...], since: float, until: float) -> Iterator[Span]:
        """Closer spans than those of `near`, newest first."""
        # The robot may have been parked there since before the range began.
        for start, end in reversed(_joined([(since, since), *self.near(areas, since, until)])):
            poses, frames = self.poses(start, end)
            steps = np.linalg.norm(np.diff(poses[:, 1:4], axis=0, append=poses[-1:, 1:4]), axis=1)
            close = np.zeros(len(poses), bool)
            for area in areas:
                offsets = poses[:, 1:4] - area.centre
                if area.axis:
                    offsets -= np.outer(offsets @ area.axis, area.axis)
                in_reach = np.linalg.norm(offsets, axis=1) <= area.radius + steps
                close |= in_reach & (np.array(frames) == area.frame)
            ends = np.append(poses[1:, 0], poses[-1:, 0])
            spans = zip(poses[close, 0].tolist(), ends[close].tolist(), strict=True)
            for first, last in reversed(_joined(list(spans))):
                if max(first, since) <= min(last, until):
                    yield max(first, since), min(last, until)
                    until = first - 0.001


class StoredTrack(Track):
    """What `add_pose` wrote."""

    def __init__(self, index: MemoryIndex, grains: Grains, body: str, max_gap: float) -> None:
        super().__init__(max_gap)
        self._index = index
        self._grains = grains
        self._body = body

    def poses(self, since: float, until: float) -> Poses:
        found = {
            *self._index.entries(self._wanted(None, since), "newest", 2),
            *self._index.entries(self._wanted(since, until), "newest", _MAX_POSES // 20),
            *self._index.entries(self._wanted(until, None), "oldest", 2),
        }
        parts, frames = [np.zeros((0, 8))], []
        for entry in found:
            if row := self._grains.find(entry.address):
                packed = row.grain.fields["context"].get("gw:poses")
                if entry.frame and isinstance(packed, bytes) and not len(packed) % 64:
                    parts.append(np.frombuffer(packed, "<f8").reshape(-1, 8))
                    frames += [entry.frame] * len(parts[-1])
        poses = np.concatenate(parts)
        _, order = np.unique(poses[:, 0], return_index=True)
        return poses[order], [frames[index] for index in order]

    def near(self, areas: tuple[Area, ...], since: float, until: float) -> list[Span]:
        wanted = Wanted((POSES,), self._body, after=since, before=until, near=areas, reach=True)
        return [(e.time, e.until) for e in self._index.entries(wanted, "newest", _MAX_STRETCHES)]

    def path(self, since: float, until: float, count: int) -> list[Entry]:
        wanted = self._wanted(since, until)
        ends = self._index.entries(wanted, "newest", count)
        if len(ends) == count > 1:
            return [*self._index.entries(wanted, "spread", count), ends[0]]
        if not ends or count == 1:
            return ends
        poses, frames = self.poses(max(since, ends[-1].time), min(until, ends[0].until))
        return _thinned(poses, frames, (since, until), count)

    def _wanted(self, after: float | None, before: float | None) -> Wanted:
        return Wanted((POSES,), self._body, after=after, before=before)


class SensorTrack(Track):
    """A sensor of the type `pose`, with the channels x and y, and perhaps z and yaw or qx to qw."""

    def __init__(self, series: Series, sensor: Sensor, max_gap: float) -> None:
        super().__init__(max_gap)
        self._series = series
        self._sensor = sensor
        self._frame = sensor.frame_id or DEFAULT_FRAME

    def poses(self, since: float, until: float) -> Poses:
        start, end = milliseconds(since, until)
        rows = self._read(None, start, True, 1) + self._read(start, end, True, _MAX_POSES)
        rows += self._read(end, None, False, 1)
        return np.array(sorted(rows)).reshape(-1, 8), [self._frame] * len(rows)

    def near(self, areas: tuple[Area, ...], since: float, until: float) -> list[Span]:
        asked = (*milliseconds(since - self._max_gap, until + self._max_gap), _MAX_STRETCHES)
        xs, ys = (self._series.buckets(self._sensor, channel, *asked) for channel in "xy")
        spans = []
        for area, at in product(areas, range(min(len(xs), len(ys)))):
            # With its neighbour, since the way from one to the next may cross the area.
            pairs = (xs[at : at + 2], ys[at : at + 2])
            offsets = [
                max(min(b.minimum for b in pair) - c, c - max(b.maximum for b in pair), 0)
                for pair, c in zip(pairs, area.centre, strict=False)
            ]
            if area.frame == self._frame and math.hypot(*offsets) <= area.radius:
                spans.append((xs[at].first_ms / 1000, pairs[0][-1].last_ms / 1000))
        return spans

    def path(self, since: float, until: float, count: int) -> list[Entry]:
        span = milliseconds(since, until)
        rows = self._read(*span, True, 1)
        if count > 1:
            xs, ys = (self._series.buckets(self._sensor, name, *span, count) for name in "xy")
            pairs = zip(xs[:-1], ys, strict=False)
            rows[:0] = [(x.first_ms / 1000, x.mean, y.mean, rows[-1][3], *LEVEL) for x, y in pairs]
        return _thinned(
            np.array(rows).reshape(-1, 8), [self._frame] * len(rows), (since, until), count
        )

    def _read(
        self, since: int | None, until: int | None, newest: bool, count: int
    ) -> list[tuple[float, ...]]:
        rows = []
        with closing(self._series.readings(self._sensor, since, until, newest=newest)) as readings:
            for reading in islice(readings, count):
                values = reading.values
                if "x" in values and "y" in values:
                    parts = [values.get(name, 0.0) for name in ("qx", "qy", "qz", "qw")]
                    turn = quaternion(None, parts) if any(parts) else quaternion(values.get("yaw"))
                    point = (values["x"], values["y"], values.get("z", 0.0))
                    rows.append((reading.time_ms / 1000, *point, *turn))
        return rows


def _thinned(poses: Array, frames: list[str], span: Span, count: int) -> list[Entry]:
    inside = np.flatnonzero((poses[:, 0] >= span[0] - 1e-6) & (poses[:, 0] <= span[1] + 1e-6))
    chosen = inside[::-1][:: -(-len(inside) // count) or 1][::-1]
    rows = ((frames[index], *poses[index, :4].tolist()) for index in chosen)
    return [Entry("", POSES, "", time, time, frame, x, y, z) for frame, time, x, y, z in rows]


def _joined(spans: list[Span]) -> list[Span]:
    """In order, widened by the time that a pose holds, and with no overlaps."""
    found: list[Span] = []
    for start, end in sorted(spans):
        if found and start - _HOLD_S <= found[-1][1] + 0.002:
            found[-1] = (found[-1][0], max(found[-1][1], end + _HOLD_S))
        else:
            found.append((start - _HOLD_S, end + _HOLD_S))
    return found


def _slerp(first: Array, second: Array, share: Array) -> Array:
    cosine = (first * second).sum(axis=1, keepdims=True)
    second = np.where(cosine < 0, -second, second)  # the shorter way round
    angle = np.maximum(np.arccos(np.abs(cosine).clip(0, 1)), 1e-9)
    mixed: Array = np.sin((1 - share) * angle) * first + np.sin(share * angle) * second
    return mixed / np.linalg.norm(mixed, axis=1, keepdims=True)  # type: ignore[no-any-return]
