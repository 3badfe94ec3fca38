"""Reading readings back from their segments: by address, or in the order of their times."""

import heapq
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from hashlib import sha256
from itertools import repeat
from typing import Any, NamedTuple, Protocol

from ...oms.fields import fields_of
from ...oms.shape import Hole, shape_of
from ..database import Database
from ..filter import EXACT, STAMPED, Filter
from .segment import PREFIX, Stored

_DIGEST = 32
_BATCH = 64  # grains built at a time: a query with a limit stops early
_KEYS = {name: fields_of("observation")[name].key for name in EXACT[1:] if name not in STAMPED}
_SLOTTED = ("object", "sync_group")  # they may differ from one reading to the next
_BY_STAMP = STAMPED[1:]  # a device's shapes are its own, so it needs no stamp


class Found(NamedTuple):
    """Sorts by time, and within a millisecond in its board's order."""

    time_ms: int
    boot: int
    number: int
    grain: bytes


class Span(NamedTuple):
    """A segment that has not been opened yet."""

    first_ms: int
    last_ms: int
    size: int | None  # None if that is known only once it is opened
    load: Callable[[], Iterable[Stored]]


class Segments(Protocol):
    """Where a database keeps boards' readings."""

    def spans(self, wanted: Filter, newest: bool) -> Iterator[Span]:
        """Those that may hold a match: by `first_ms`, or with `newest` by `last_ms`, descending."""

    def near(self, digest: bytes) -> Iterator[Stored]:
        """Those that may hold an address which starts with these four bytes or more."""

    def extract(self, digest: bytes) -> list[bytes]:
        """Remove one reading, and return its board's grain and its upgraded one."""

    def extract_all(self, wanted: Filter) -> Iterator[tuple[bytes, bytes]]:
        """The same for every reading that matches."""

    def waiting_counts(self) -> dict[bytes, int]:
        """For each device, how many readings have no time yet."""

    def rollups(self, device: str | None, observer_id: str | None) -> Iterator[dict[str, Any]]:
        """The hourly summaries of the readings that retention has removed."""

    def holders(self, digest: bytes) -> Iterator[tuple[Stored, int, bytes]]:
        """Each grain whose address starts so, with its segment and its place there."""
        for stored in self.near(digest):
            at = -1
            while (at := stored.segment.prefixes.find(digest[:PREFIX], at + 1)) >= 0:
                index, place = divmod(at, 2 * PREFIX)
                one = stored.segment.cut(index, index + 1)
                if place == PREFIX and stored.stamp:
                    grain = one.upgraded(stored.shape, stored.stamp)[0]
                else:
                    grain = one.originals(stored.shape)[0]
                if sha256(grain).digest().startswith(digest):
                    yield stored, index, grain


class Readings:
    def __init__(self, database: Database, segments: Segments) -> None:
        self._database = database
        self._segments = segments

    def grain(self, digest: bytes) -> bytes | None:
        """A board's grain or an upgraded one."""
        if len(digest) != _DIGEST:
            return None
        with self._database.snapshot():
            return next((grain for *_, grain in self._segments.holders(digest)), None)

    def upgraded(self, address: str) -> bytes | None:
        """The upgraded grain of the reading that either of its two addresses names."""
        for stored, index, _ in self._segments.holders(bytes.fromhex(address)):
            if stored.stamp:
                return stored.segment.cut(index, index + 1).upgraded(stored.shape, stored.stamp)[0]
        return None

    def starting_with(self, start: bytes) -> list[bytes]:
        """Every grain whose address starts with these bytes, of which there are at least four."""
        if len(start) < PREFIX:
            raise ValueError(f"a reading is found by at least {PREFIX} bytes of its address")
        with self._database.snapshot():
            return list(dict.fromkeys(grain for *_, grain in self._segments.holders(start)))

    def query(self, wanted: Filter) -> Generator[bytes, None, None]:
        """Upgraded grains, oldest first."""
        with closing(self.found(wanted)) as readings:
            yield from (found.grain for found in readings)

    def found(self, wanted: Filter, *, newest: bool = False) -> Generator[Found, None, None]:
        with self._database.snapshot():
            yield from merged_in_time(self._segments.spans(wanted, newest), wanted, newest)

    def pairs(self, wanted: Filter) -> Iterator[tuple[bytes, bytes]]:
        """Each reading's two grains, the board's first, a segment at a time."""
        for span in self._segments.spans(wanted, False):
            for stored in span.load():
                assert stored.stamp
                part = stored.segment.pick(chosen(stored, wanted))
                if len(part):
                    upgraded = part.upgraded(stored.shape, stored.stamp)
                    yield from zip(part.originals(stored.shape), upgraded, strict=True)

    def count(self, wanted: Filter) -> int:
        since, until = span_of(wanted)
        by_shape_alone = not (wanted.tags or wanted.exact().keys() & {*_SLOTTED, *_BY_STAMP})
        total = 0
        for span in self._segments.spans(wanted, False):
            if by_shape_alone and span.size and since <= span.first_ms and span.last_ms < until:
                total += span.size
            else:
                total += sum(len(chosen(stored, wanted)) for stored in span.load())
        return total


def merged_in_time(
    spans: Iterable[Span], wanted: Filter, newest: bool
) -> Generator[Found, None, None]:
    """A segment is opened only when the merge reaches it."""
    sign = -1 if newest else 1
    heap: list[tuple[tuple[int, ...], Found, Iterator[Found]]] = []

    def queue(rest: Iterator[Found]) -> None:
        if head := next(rest, None):
            heapq.heappush(heap, (tuple(sign * part for part in head[:3]), head, rest))

    def up_to(time: float) -> Iterator[Found]:
        while heap and heap[0][0][0] < time:
            _, head, rest = heapq.heappop(heap)
            yield head
            queue(rest)

    for span in spans:
        yield from up_to(-span.last_ms if newest else span.first_ms)
        for stored in span.load():
            queue(_in_order(stored, chosen(stored, wanted), newest))
    yield from up_to(float("inf"))


def takes_every_shape(wanted: Filter) -> bool:
    return wanted.exact().items() <= {("type", "observation")} and wanted.user_id is None


def shapes_matching(wanted: Filter, samples: Iterable[tuple[int, bytes]]) -> list[int]:
    """The ids of the shapes whose readings may match. The caller has seen to the device."""
    if wanted.type not in (None, "observation") or wanted.user_id is not None:
        return []
    constants = [(_KEYS[name], text) for name, text in wanted.exact().items() if name in _KEYS]

    def may_match(sample: bytes) -> bool:
        payload = {"ns": "shared"} | shape_of(sample).payload
        held = ((payload.get(key), text) for key, text in constants)
        return all(own == text or isinstance(own, Hole) for own, text in held)

    return [row_id for row_id, sample in samples if not constants or may_match(sample)]


def span_of(wanted: Filter) -> tuple[int, int]:
    """A reading counts as known from its own time."""
    known_until = None if wanted.as_of_ms is None else wanted.as_of_ms + 1
    until = min(end for end in (2**62, wanted.until_ms, known_until) if end is not None)
    since = -(2**62) if wanted.since_ms is None else wanted.since_ms
    return max(-(2**62), min(since, 2**62)), max(-(2**62), until)


def chosen(stored: Stored, wanted: Filter) -> list[int]:
    """The places of the readings that match, in a segment whose shape may."""
    assert stored.stamp
    payload, segment = stored.shape.payload, stored.segment
    if not set(wanted.tags) <= {*stored.stamp.tags, *payload.get("tags", ())}:
        return []
    if any(getattr(wanted, n) not in (None, getattr(stored.stamp, n)) for n in _BY_STAMP):
        return []
    since, until = span_of(wanted)
    places = [index for index, time in enumerate(segment.times) if since <= time < until]
    for name in _SLOTTED:
        if (text := getattr(wanted, name)) is not None and (
            slot := payload.get(_KEYS[name])
        ) != text:
            column = segment.columns[slot.name] if isinstance(slot, Hole) else None  # type: ignore[call-overload]
            places = [index for index in places if column and column[index] == text]
    return places


def _in_order(stored: Stored, places: list[int], newest: bool) -> Iterator[Found]:
    assert stored.stamp
    times, numbers = stored.segment.times, stored.segment.sequences
    places.sort(key=lambda index: (times[index], numbers[index]), reverse=newest)
    for start in range(0, len(places), _BATCH):
        part = stored.segment.pick(places[start : start + _BATCH])
        grains = part.upgraded(stored.shape, stored.stamp)
        yield from map(Found, part.times, repeat(stored.boot), part.sequences, grains)
