"""A board's offset from the host's clock, and its drift, from the quickest messages each way.

A frame cannot arrive before it leaves, so `arrival - uptime` is a ceiling over the offset. An
answer cannot leave before its question, so `asking - uptime` is a floor under it. A line is laid
along the lowest ceilings and another along the highest floors, and the offset is midway.
"""

import math
from itertools import pairwise
from operator import sub
from statistics import median
from typing import NamedTuple

_WINDOW_MS = 600_000  # a crystal's drift follows its temperature, so older samples mislead
_POINTS = 48  # a side; samples that are close in time give way to the best of them
_CRYSTAL = 1e-4  # the drift to allow for until it is known
_MAX_DRIFT = 0.1  # a steeper line is a queue that empties, and no clock
_FEWEST_POINTS = 6  # for a drift
_REFIT_MS, _SLOWEST_REFIT_MS = 250, 20_000
_RECENT_MS = 10_000
_TOLERANCE_MS = 20  # ceilings so far off their line are late, or the board's clock has moved
_PLAIN_STEP_MS = 100  # so far off, one sample is believed; else it takes three
_CROSSING_MS = 1.5  # uptimes are whole, so the lines may seem to cross by a little

Point = tuple[float, float]  # an uptime, and a bound on the offset then


class _Edge:
    """Samples that lie on or above a line, by whatever has delayed each."""

    def __init__(self) -> None:
        self.points: list[Point] = []

    def add(self, point: Point, slope: float) -> None:
        points = self.points
        if points and point[0] < points[-1][0]:
            return
        points.append(point)
        while points[0][0] < point[0] - _WINDOW_MS:
            del points[0]
        if len(points) > 1 and points[-2][0] == point[0]:
            at = len(points) - 2
        elif len(points) <= _POINTS:
            return
        elif (point[0] - points[-3][0]) * _POINTS < 2 * (point[0] - points[0][0]):
            at = len(points) - 2  # the usual case, without the search
        else:
            uptimes = next(zip(*points, strict=True))
            gaps = list(map(sub, uptimes[2:], uptimes))
            at = gaps.index(min(gaps)) + 1
        (early, first), (late, second) = points[at : at + 2]
        del points[at + (second - first > slope * (late - early))]

    def forget(self, before_ms: float) -> None:
        self.points = [point for point in self.points if point[0] >= before_ms]

    def touch(self, slope: float) -> Point:
        """Where a line of this slope meets them from below."""
        return min(self.points, key=lambda point: point[1] - slope * point[0])

    def at(self, uptime_ms: float, slope: float, doubt: float = 0) -> float:
        """That line's height, which is higher if its slope may be off by `doubt`."""
        return min([y + (slope + doubt) * (uptime_ms - x) for x, y in self.points])

    def spread(self, slope: float) -> float:
        """How far above that line a sample usually is."""
        heights = [y - slope * x for x, y in self.points]
        return median(heights) - min(heights)

    def slope(self) -> tuple[float, float] | None:
        """That of the lower hull at the middle sample, and its likely error."""
        points, count = self.points, len(self.points)
        if count < _FEWEST_POINTS:
            return None
        hull: list[Point] = []
        for point in points:
            while len(hull) > 1 and _rise(hull[-2], hull[-1]) >= _rise(hull[-2], point):
                hull.pop()
            hull.append(point)
        slope = next(_rise(a, b) for a, b in pairwise(hull) if b[0] >= points[count // 2][0])
        span_ms = points[count - 1 - count // 4][0] - points[count // 4][0]
        error = (8 * self.spread(slope) + 3) / count / span_ms
        return (slope, error) if abs(slope) <= _MAX_DRIFT else None


def _rise(early: Point, late: Point) -> float:
    return (late[1] - early[1]) / (late[0] - early[0])


class Estimate(NamedTuple):
    offset_ms: float
    lowest_ms: float  # minus infinity until a round trip has been seen
    highest_ms: float
    drift: float | None  # of the offset, in ms a ms


class Alignment:
    def __init__(self) -> None:
        self._ceilings = _Edge()
        self._floors = _Edge()  # negated. The board was listening, so they count for the offset
        self._loose_floors = _Edge()  # negated too. They may have waited, and only bound it
        self._slope = self._below_ms = self._spread_ms = 0.0
        self._doubt = _CRYSTAL
        self._touch: Point = (0, math.inf)
        self._fitted_ms = self._fitting_ms = -math.inf  # the last fit; the last sample on the line
        self._strays = 0

    def note_arrival(self, uptime_ms: int, host_ms: float) -> None:
        """Of frames in the order of their uptimes."""
        ceiling = host_ms - uptime_ms
        excess = ceiling - self._ceiling(uptime_ms)
        tolerance = _TOLERANCE_MS + 3 * self._spread_ms
        self._ceilings.add((uptime_ms, ceiling), self._slope)
        self._strays = self._strays + 1 if excess > tolerance else 0
        has_strayed = self._strays >= 3 or (self._strays and excess > _PLAIN_STEP_MS)
        if has_strayed and uptime_ms - self._fitting_ms > _RECENT_MS:
            self._forget(max(uptime_ms - _RECENT_MS, self._fitting_ms + 1))
            self._strays = 0
        elif excess < -tolerance:
            self._forget(uptime_ms)
        if not self._strays:
            self._fitting_ms = uptime_ms
        # A fit is costly, and one sample adds the less to it the more there are.
        known_ms = self._fitted_ms - self._ceilings.points[0][0]
        rest_ms = min(max(_REFIT_MS, known_ms / 2), _SLOWEST_REFIT_MS)
        if uptime_ms - self._fitted_ms >= rest_ms or (excess < -0.5 and self._floors.points):
            self._fit(uptime_ms)
        elif excess < 0:
            self._touch = uptime_ms, ceiling

    def note_answer(self, uptime_ms: int, asked_ms: float, was_listening: bool) -> None:
        """A frame that has been noted was made after something that the host sent then."""
        side = self._floors if was_listening else self._loose_floors
        side.add((uptime_ms, uptime_ms + 1 - asked_ms), -self._slope)
        self._fit(self._ceilings.points[-1][0])

    def offset_ms(self, uptime_ms: int) -> float:
        return self._ceiling(uptime_ms) - self._below_ms

    def estimate(self, uptime_ms: int) -> Estimate:
        """The bounds allow for an error in the drift, and so widen while nothing is heard."""
        slope, doubt = self._slope, 2 * self._doubt
        floors = [-side.at(uptime_ms, -slope, doubt) for side in self._sides()]
        highest = self._ceilings.at(uptime_ms, slope, doubt)
        drift = slope if self._doubt < _CRYSTAL / 4 or abs(slope) > 8 * self._doubt else None
        return Estimate(self.offset_ms(uptime_ms), max(floors, default=-math.inf), highest, drift)

    def _sides(self) -> list[_Edge]:
        return [side for side in (self._floors, self._loose_floors) if side.points]

    def _ceiling(self, uptime_ms: float) -> float:
        return self._touch[1] + self._slope * (uptime_ms - self._touch[0])

    def _forget(self, before_ms: float) -> None:
        for side in (self._ceilings, self._floors, self._loose_floors):
            side.forget(before_ms)
        self._fitted_ms = -math.inf

    def _fit(self, now_ms: float) -> None:
        for side in self._sides():
            side.forget(now_ms - _WINDOW_MS)
        while True:
            self._fit_slope()
            slope, ceiling = self._slope, self._ceilings.at(now_ms, self._slope)
            sides = self._sides()
            oldest_ms = min(side.points[0][0] for side in (self._ceilings, *sides))
            gaps = [ceiling + side.at(now_ms, -slope) for side in sides]
            if min(gaps, default=0) > -_CROSSING_MS or oldest_ms >= now_ms:
                break
            self._forget((oldest_ms + now_ms + 1) // 2)  # the clock has not kept to one line
        self._touch, self._spread_ms = self._ceilings.touch(slope), self._ceilings.spread(slope)
        self._fitted_ms, self._below_ms = now_ms, 0
        if floors := self._floors.points:
            # The best floor still waited a little for its poll, which is no part of the link.
            waited_ms = 2 * max(0, self._floors.spread(-slope) - self._spread_ms) / len(floors)
            self._below_ms = max(0, gaps[0] - waited_ms) / 2 if len(floors) >= 3 else 0

    def _fit_slope(self) -> None:
        """Each side counts by how sure it is, and so does the expectation of no drift at all."""
        up, down = self._ceilings.slope(), self._floors.slope()
        found = [*filter(None, (up, down and (-down[0], down[1])))]
        expected = max(
            [_CRYSTAL, *(abs(slope) for slope, error in found if abs(slope) > 6 * error)]
        )
        weights = [(slope, error**-2) for slope, error in [(0, expected), *found]]
        total = sum(weight for _, weight in weights)
        self._slope = sum(slope * weight for slope, weight in weights) / total
        self._doubt = max(total**-0.5, _CRYSTAL / 100)
