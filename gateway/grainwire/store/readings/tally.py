"""What statistics need of a run of numbers, in a form that two runs can be joined in."""

import math
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from operator import attrgetter, gt, itemgetter
from typing import Any, NamedTuple

from ...times import HOUR_MS
from ..devices import boot_id
from .kinds import Valid
from .segment import Segment
from .sensor import Reading, number, numbers


class Column(NamedTuple):
    """One channel of some readings of one boot, in the order of their times."""

    times: Sequence[int]
    texts: Sequence[str]
    ids: Sequence[int]  # the first four bytes of each address
    boot: bytes = b""

    @classmethod
    def of(cls, segment: Segment, slot: int, boot: str = "") -> "Column":
        """`boot` is its label."""
        ids = struct.unpack(f">{2 * len(segment)}I", segment.prefixes)[1::2]
        whole = cls(segment.times, segment.columns[slot], ids, boot_id(boot))
        return whole if segment.times == sorted(segment.times) else in_order([whole])

    @classmethod
    def of_readings(cls, readings: Iterable[Reading], channel: str) -> "Column":
        held = [one for one in readings if channel in one.texts]
        ids = [int(one.address[:8], 16) for one in held]
        return cls([one.time_ms for one in held], [one.texts[channel] for one in held], ids)

    def within(self, since: int, until: int) -> "Column":
        part = slice(bisect_left(self.times, since), bisect_left(self.times, until))
        return Column(self.times[part], self.texts[part], self.ids[part], self.boot)

    def only(self, kept: Sequence[bool]) -> "Column":
        times, texts, ids = (list(compress(each, kept)) for each in self[:3])
        return Column(times, texts, ids, self.boot)  # type: ignore[arg-type]

    def admitted(self, valid: Valid | None) -> "Column":
        """Without the numbers that are out of range."""
        if valid is None:
            return self
        bad = {t for t in set(self.texts) if (v := number(t)) is not None and not valid.holds(v)}
        return self.only([text not in bad for text in self.texts]) if bad else self


def in_order(columns: Sequence[Column]) -> Column:
    """As one. Readings of the same millisecond stay in the order in which they were taken."""
    rows: list[Any] = [row for column in columns for row in zip(*column[:3], strict=True)]
    rows.sort(key=lambda row: row[0])
    times, texts, ids = ([row[at] for row in rows] for at in range(3))
    return Column(times, texts, ids, columns[0].boot if columns else b"")


class Tally(NamedTuple):
    """Each of the later fields is None where it is not known."""

    first_ms: int
    last_ms: int
    size: int
    minimum: float
    maximum: float
    total: float
    minimum_ms: int
    minimum_id: int | None
    maximum_ms: int
    maximum_id: int | None
    opening: float | None = None
    closing: float | None = None
    falls: float | None = None  # the sum of the values after which it fell
    sine: float | None = None  # the sums, of its values taken as angles
    cosine: float | None = None


def tallied(
    column: Column, edges: Sequence[int] = (), radians: float | None = None
) -> Iterator[Tally]:
    """Its numbers, cut at each hour and each edge. `radians` is the size of an angle's unit."""
    times, values = numbers(list(column.times), list(column.texts))
    if len(times) < len(column.times):
        column = column.only([number(text) is not None for text in column.texts])
    at, ids = 0, column.ids
    while at < len(times):
        until = times[at] - times[at] % HOUR_MS + HOUR_MS
        if (edge := bisect_right(edges, times[at])) < len(edges):
            until = min(until, edges[edge])
        part = values[at : (end := bisect_left(times, until, at))]
        low, high = at + part.index(min(part)), at + part.index(max(part))
        angles = [value * radians for value in part] if radians else None
        yield Tally(
            *(times[at], times[end - 1], end - at, values[low], values[high], sum(part)),
            *(times[low], ids[low], times[high], ids[high]),
            *(part[0], part[-1], sum(compress(part, map(gt, part, part[1:])), 0.0)),
            sum(map(math.sin, angles)) if angles else None,
            sum(map(math.cos, angles)) if angles else None,
        )
        at = end


def unordered(tallies: Sequence[Tally]) -> Tally:
    """As one, without their order or their angles."""
    first, last, size, _, _, total, *_ = zip(*tallies, strict=True)
    low = min(tallies, key=attrgetter("minimum", "minimum_ms"))
    high = min(tallies, key=lambda tally: (-tally.maximum, tally.maximum_ms))
    return Tally(
        *(min(first), max(last), sum(size), low.minimum, high.maximum, sum(total)),
        *(low.minimum_ms, low.minimum_id, high.maximum_ms, high.maximum_id),
    )


def join(one: Tally, other: Tally) -> Tally:
    """Their order is known only if one ends before the other begins."""
    one, other = sorted((one, other), key=itemgetter(0))
    whole = unordered((one, other))
    if one.last_ms <= other.first_ms and one.closing is not None and other.opening is not None:
        falls = _plus(_plus(one.falls, other.falls), one.closing * (other.opening < one.closing))
        whole = whole._replace(opening=one.opening, closing=other.closing, falls=falls)
    return whole._replace(sine=_plus(one.sine, other.sine), cosine=_plus(one.cosine, other.cosine))


def _plus(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one + other


class Rollup(NamedTuple):
    """What retention has left of an hour."""

    hour_ms: int
    tally: Tally | None  # None if it had no numbers
    states: dict[str, int]  # the milliseconds in each
    changes: int = 0
    size: int = 0  # the readings of its states
