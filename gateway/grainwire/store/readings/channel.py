"""One channel's history as statistics take it: in tallies or in spells, corrected, and in order."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from ...times import DAY_MS, HOUR_MS
from ..devices import Boots, Device
from .corrections import ALWAYS, Correction, Course
from .kinds import ANGLE, COUNTER, TOTAL, full_turn
from .sensor import Sensor, number
from .series import Numbers, hours_in
from .states import Spell, spells, usual_pause_ms
from .tally import Column, Rollup, Tally, in_order, tallied, unordered

_LOOKS_BACK = (2 * HOUR_MS, 7 * DAY_MS, ALWAYS)  # for the value that a counter had before
_AT_ONCE_MS = 7 * DAY_MS  # of a sensor of states
_JUDGED_MS = 7 * DAY_MS  # of its latest readings tell whether it reports regularly


class Part(NamedTuple):
    """A tally as it was read, and what corrects it."""

    tally: Tally
    calibration: Correction | None
    increase: float | None  # since the reading before it


def heard_until(boots: Boots, devices: Sequence[Device]) -> Callable[[bytes], int]:
    """For a boot of one of these devices: up to when it is known to have run."""
    return lambda boot: max((boots.last_heard_ms(one.id, boot) or 0 for one in devices), default=0)


class Channel:
    def __init__(self, source: Numbers, sensor: Sensor, name: str, course: Course) -> None:
        self.sensor, self.name, self.course = sensor, name, course
        self.faults: list[int] = []  # the times of the values out of range that it has met
        self._source = source

    def parts(self, edges: Sequence[int]) -> Iterator[Part]:
        """Of the time from the first edge to the last. None crosses an edge."""
        is_ordered = self.sensor.kind in (COUNTER, TOTAL)
        before = self._value_before(edges[0]) if is_ordered else None
        for since, until, calibration in self.course.stretches(edges[0], edges[-1]):
            inner = [since, *edges[bisect_right(edges, since) : bisect_left(edges, until)], until]
            scale = float(calibration.scale) if calibration else 1.0
            tallies = self._tallies(inner, scale)
            if not is_ordered:
                yield from (Part(tally, calibration, None) for tally in tallies)
                continue
            for _, run in groupby(tallies, lambda tally: bisect_right(edges, tally.first_ms)):
                increase, before = self._rise(before, within := list(run))
                yield Part(unordered(within), calibration, increase * scale)

    def spells(
        self,
        since: int,
        until: int,
        heard_ms: Callable[[bytes], int],
        count: Callable[[Sequence[int]], object],
    ) -> Iterator[Spell]:
        """Cut to the range. `count` is given the times of its readings, a run at a time."""
        for start, end, _ in self.course.stretches(-ALWAYS, ALWAYS):
            low, high = max(start, since), min(end, until)
            if low >= high:
                continue
            first = self.nearest(start, low, True) or low
            last = self.nearest(high, end, False) or self.nearest(start, high, True) or low
            pause_ms = usual_pause_ms(self._states(max(start, last - _JUDGED_MS), last + 1))
            columns = self._counted(self._states(first, last + 1), low, high, count)
            for begun, ended, state, is_change in spells(columns, pause_ms, heard_ms):
                if begun < high and (ended > low or begun >= low):
                    yield Spell(
                        max(low, begun), min(high, ended), state, is_change and begun >= low
                    )

    def rollups(self, since: int, until: int) -> list[Rollup]:
        """Of the hours that start in the range."""
        return [
            one
            for one in self._source.rolled_up(self.sensor, self.name, since, until)
            if any(self.course.stretches(one.hour_ms, one.hour_ms + HOUR_MS))
            and (one.tally is None or self.course.admits(one.tally.minimum, one.tally.maximum))
        ]

    def _tallies(self, edges: Sequence[int], scale: float) -> list[Tally]:
        """Summaries serve where they can. The hours in which they cannot are read."""
        kind, since, until = self.sensor.kind, edges[0], edges[-1]
        radians = self._radians and self._radians * scale
        is_ordered = kind in (COUNTER, TOTAL)

        def serves(tally: Tally) -> bool:
            if kind == ANGLE and (tally.sine is None or scale != 1):
                return False
            return self.course.admits(tally.minimum, tally.maximum)

        def summarised(hourly: bool) -> list[Tally]:
            return sorted(
                self._source.tallies(self.sensor, self.name, edges, hourly, radians),
                key=itemgetter(0),
            )

        found = summarised(is_ordered)
        unfit = {t.first_ms // HOUR_MS for t in found if not serves(t)} if self._is_picky else set()
        if unfit and not is_ordered:
            found = summarised(True)
            unfit = {tally.first_ms // HOUR_MS for tally in found if not serves(tally)}
        reached = -ALWAYS
        for tally in found if is_ordered else ():
            if tally.opening is None or tally.first_ms <= reached:
                unfit.add(tally.first_ms // HOUR_MS)
            reached = max(reached, tally.last_ms)
        if unfit:
            found = [tally for tally in found if tally.first_ms // HOUR_MS not in unfit]
        for span in hours_in(unfit, since, until):
            whole = in_order(list(self._source.columns(self.sensor, self.name, *span)))
            found += tallied(self._admitted(whole), edges, radians)
        for one in self.rollups(since, until):
            if one.tally:  # its hour cannot be cut, so it counts where it starts
                found.append(one.tally._replace(first_ms=max(one.hour_ms, since)))
        return sorted(found, key=itemgetter(0))

    def _rise(self, before: float | None, tallies: list[Tally]) -> tuple[float, float]:
        """And the value at their end. An hour that was rolled up with no order only rose."""
        restarts, first = 0.0, before
        for tally in tallies:
            opening = tally.minimum if tally.opening is None else tally.opening
            if first is None or before is None:
                first = before = opening
            restarts += (tally.falls or 0) + (before if opening < before else 0)
            before = tally.maximum if tally.closing is None else tally.closing
        assert first is not None and before is not None
        return before - first + (restarts if self.sensor.kind == COUNTER else 0), before

    def _value_before(self, time_ms: int) -> float | None:
        faults, self.faults = self.faults, []
        try:
            for span_ms in _LOOKS_BACK:
                stretches = self.course.stretches(max(-ALWAYS, time_ms - span_ms), time_ms)
                for since, until, _ in reversed(list(stretches)):
                    for last in self._tallies([since, until], 1)[-1:]:
                        return self._rise(None, [last])[1]
            return None
        finally:
            self.faults = faults

    def nearest(self, since: int, until: int, last: bool) -> int | None:
        """The time of the first or the last reading of the range."""
        with closing(self._source.readings(self.sensor, since, until, last)) as readings:
            for reading in readings:
                text = reading.texts.get(self.name)
                value = None if text is None else number(text)
                if text is not None and (value is None or self.course.admits(value)):
                    return reading.time_ms
        return None

    def _states(self, since: int, until: int) -> Iterator[Column]:
        """In order, with none that overlaps another."""
        at: int | None = since
        while at is not None and at < until:
            end = min(until, at + _AT_ONCE_MS)
            held = self._source.columns(self.sensor, self.name, at, end)
            ordered: list[Column] = []
            for column in sorted((c for c in held if c.times), key=lambda c: c.times[0]):
                if ordered and column.times[0] < ordered[-1].times[-1]:
                    column = in_order([ordered.pop(), column])
                ordered.append(column)
            yield from (column.admitted(self.course.valid) for column in ordered)
            at = end if ordered else self.nearest(end, until, False)

    @staticmethod
    def _counted(
        columns: Iterator[Column], since: int, until: int, count: Callable[[Sequence[int]], object]
    ) -> Iterator[Column]:
        for column in columns:
            count(column.within(since, until).times)
            yield column

    def _admitted(self, column: Column) -> Column:
        kept = column.admitted(self.course.valid)
        if len(kept.times) < len(column.times):
            self.faults += sorted((Counter(column.times) - Counter(kept.times)).elements())
        return kept

    @cached_property
    def _radians(self) -> float | None:
        return math.tau / full_turn(self.sensor.unit) if self.sensor.kind == ANGLE else None

    @cached_property
    def _is_picky(self) -> bool:
        return self.sensor.kind == ANGLE or self.course.valid is not None
