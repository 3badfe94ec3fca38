"""Reading readings back: by address, or in the order of their times."""

import heapq
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from hashlib import sha256
from itertools import repeat

from .addresses import Addresses
from .database import Database
from .readings import Readings, Stored
from .segment import PREFIX

_BATCH = 64  # grains built at a time: a query with a limit stops early


@dataclass(frozen=True)
class Filter:
    device: str | None = None
    observer_id: str | None = None
    observer_type: str | None = None
    since_ms: int | None = None  # inclusive
    until_ms: int | None = None  # exclusive


class Lookup:
    def __init__(self, database: Database, readings: Readings, addresses: Addresses) -> None:
        self._database = database
        self._readings = readings
        self._addresses = addresses

    def grain(self, digest: bytes) -> bytes | None:
        """A board's grain or an upgraded one."""
        with self._database.snapshot():
            return next((grain for _, grain in self._holders(digest)), None)

    def has(self, device: bytes, digest: bytes) -> bool:
        sql = "SELECT device FROM boots WHERE row = ?"
        return any(self._database.one(sql, (s.boot,)) == device for s, _ in self._holders(digest))

    def query(self, wanted: Filter) -> Generator[bytes, None, None]:
        """Upgraded grains, oldest first. Readings of one time come in their board's order."""
        since = -(2**62) if wanted.since_ms is None else wanted.since_ms
        until = 2**62 if wanted.until_ms is None else wanted.until_ms
        where, values = _shape_clause(wanted)
        select = "SELECT first_ms, '{0}', id FROM {0} WHERE last_ms >= ? AND first_ms < ?" + where
        sql = f"{select.format('segments')} UNION ALL {select.format('journal')} ORDER BY 1"
        # A segment is opened only when the merge reaches its first time.
        heap: list[tuple[int, int, int, bytes, Iterator[tuple[int, int, int, bytes]]]] = []

        def up_to(time: int) -> Iterator[bytes]:
            while heap and heap[0][0] < time:
                *_, grain, rest = heap[0]
                yield grain
                if following := next(rest, None):
                    heapq.heapreplace(heap, (*following, rest))
                else:
                    heapq.heappop(heap)

        with self._database.snapshot():
            for first_ms, table, row_id in self._database.each(sql, [since, until, *values] * 2):
                yield from up_to(first_ms)
                for stored in self._readings.load(table, "s.id = ?", row_id):
                    rest = _in_order(stored, since, until)
                    if first := next(rest, None):
                        heapq.heappush(heap, (*first, rest))
            yield from up_to(until)

    def _holders(self, digest: bytes) -> Iterator[tuple[Stored, bytes]]:
        for segment_id in self._addresses.segments_with(digest):
            for stored in self._readings.load("segments", "s.id = ?", segment_id):
                yield from _matches(stored, digest)
        for table in ("journal", "waiting"):
            for stored in self._readings.load(table, "instr(prefixes, ?)", digest[:PREFIX]):
                yield from _matches(stored, digest)


def _shape_clause(wanted: Filter) -> tuple[str, list[str]]:
    given = {
        "device IN (SELECT id FROM devices WHERE name = ?)": wanted.device,
        "observer_id = ?": wanted.observer_id,
        "observer_type = ?": wanted.observer_type,
    }
    tests = {test: value for test, value in given.items() if value is not None}
    clause = f" AND shape IN (SELECT id FROM shapes WHERE {' AND '.join(tests)})"
    return clause if tests else "", list(tests.values())


def _in_order(stored: Stored, since: int, until: int) -> Iterator[tuple[int, int, int, bytes]]:
    assert stored.stamp
    times, numbers = stored.segment.times, stored.segment.sequences
    inside = [index for index, time in enumerate(times) if since <= time < until]
    inside.sort(key=lambda index: (times[index], numbers[index]))
    for start in range(0, len(inside), _BATCH):
        part = stored.segment.pick(inside[start : start + _BATCH])
        grains = part.upgraded(stored.shape, stored.stamp)
        yield from zip(part.times, repeat(stored.boot), part.sequences, grains)


def _matches(stored: Stored, digest: bytes) -> Iterator[tuple[Stored, bytes]]:
    at = -1
    while (at := stored.segment.prefixes.find(digest[:PREFIX], at + 1)) >= 0:
        index, place = divmod(at, 2 * PREFIX)
        one = stored.segment.cut(index, index + 1)
        if place == PREFIX and stored.stamp:
            grain = one.upgraded(stored.shape, stored.stamp)[0]
        else:
            grain = one.originals(stored.shape)[0]
        if sha256(grain).digest() == digest:
            yield stored, grain
