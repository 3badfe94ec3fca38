"""Reading readings back: by address, or in the order of their times."""

import heapq
import json
from collections.abc import Generator, Iterator
from contextlib import closing
from hashlib import sha256
from itertools import repeat
from typing import Any, NamedTuple

from ..oms.shape import Shape, shape_of
from ..oms.template import Hole
from .addresses import Addresses
from .database import Database
from .filter import Filter
from .readings import Readings, Stored
from .segment import PREFIX

_DIGEST = 32
_BATCH = 64  # grains built at a time: a query with a limit stops early
CONSTANT_KEYS = {"namespace": "ns", "subject": "s", "relation": "r", "frame_id": "fid"}
_SLOT_KEYS = {"object": "o", "sync_group": "sg"}


class Found(NamedTuple):
    """Sorts by time, and within a millisecond in its board's order."""

    time_ms: int
    boot: int
    number: int
    grain: bytes


class Lookup:
    def __init__(self, database: Database, readings: Readings, addresses: Addresses) -> None:
        self._database = database
        self._readings = readings
        self._addresses = addresses

    def grain(self, digest: bytes) -> bytes | None:
        """A board's grain or an upgraded one."""
        if len(digest) != _DIGEST:
            return None
        with self._database.snapshot():
            return next((grain for *_, grain in self._holders(digest)), None)

    def starting_with(self, start: bytes) -> list[bytes]:
        """Every grain whose address starts with these bytes, of which there are at least four."""
        if len(start) < PREFIX:
            raise ValueError(f"a reading is found by at least {PREFIX} bytes of its address")
        with self._database.snapshot():
            return list(dict.fromkeys(grain for *_, grain in self._holders(start)))

    def places(self, digest: bytes) -> list[tuple[Stored, int]]:
        holders = self._holders(digest) if len(digest) == _DIGEST else ()
        return [(stored, index) for stored, index, _ in holders]

    def has(self, device: bytes, digest: bytes) -> bool:
        sql = "SELECT device FROM boots WHERE row = ?"
        return any(self._database.one(sql, (s.boot,)) == device for s, _ in self.places(digest))

    def query(self, wanted: Filter) -> Generator[bytes, None, None]:
        """Upgraded grains, oldest first."""
        with closing(self.found(wanted)) as readings:
            yield from (found.grain for found in readings)

    def found(self, wanted: Filter, *, newest: bool = False) -> Generator[Found, None, None]:
        # A segment is opened only when the merge reaches it. Keys are negated for newest first.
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

        with self._database.snapshot():
            for table, row_id, first_ms, last_ms, _ in self._rows(
                wanted, "4 DESC" if newest else "3"
            ):
                yield from up_to(-last_ms if newest else first_ms)
                for stored in self._readings.load(table, "s.id = ?", row_id):
                    queue(_in_order(stored, _chosen(stored, wanted), newest))
            yield from up_to(float("inf"))

    def pairs(self, wanted: Filter) -> Iterator[tuple[bytes, bytes]]:
        """Each reading's two grains, the board's first, a segment at a time."""
        for table, row_id, *_ in self._rows(wanted, "3"):
            for stored in self._readings.load(table, "s.id = ?", row_id):
                assert stored.stamp
                part = stored.segment.pick(_chosen(stored, wanted))
                if len(part):
                    upgraded = part.upgraded(stored.shape, stored.stamp)
                    yield from zip(part.originals(stored.shape), upgraded, strict=True)

    def count(self, wanted: Filter) -> int:
        since, until = span_of(wanted)
        by_shape_alone = not (wanted.tags or wanted.exact().keys() & _SLOT_KEYS)
        total = 0
        for table, row_id, first_ms, last_ms, count in self._rows(wanted, "3"):
            if by_shape_alone and since <= first_ms and last_ms < until:
                total += count
            else:
                loaded = self._readings.load(table, "s.id = ?", row_id)
                total += sum(len(_chosen(stored, wanted)) for stored in loaded)
        return total

    def shapes(self, wanted: Filter) -> list[int]:
        """The ids of the shapes whose readings may match."""
        if wanted.type not in (None, "observation") or wanted.user_id is not None:
            return []
        rows = self._database.all(
            "SELECT id, sample FROM shapes"
            " WHERE (?1 IS NULL OR device IN (SELECT id FROM devices WHERE name = ?1))"
            " AND (?2 IS NULL OR observer_id = ?2) AND (?3 IS NULL OR observer_type = ?3)",
            (wanted.device, wanted.observer_id, wanted.observer_type),
        )
        constants = {
            key: v
            for name, key in CONSTANT_KEYS.items()
            if (v := getattr(wanted, name)) is not None
        }
        if wanted.sync_group is not None:
            constants["sg"] = wanted.sync_group
        return [
            row_id
            for row_id, sample in rows
            if not constants or has_constants(shape_of(sample), constants)
        ]

    def _rows(self, wanted: Filter, order: str) -> Iterator[Any]:
        select = "SELECT '{0}', id, first_ms, last_ms, count FROM {0}"
        select += " WHERE last_ms >= ?1 AND first_ms < ?2"
        values: list[object] = [*span_of(wanted)]
        if wanted.exact().items() - {("type", "observation")} or wanted.user_id is not None:
            select += " AND shape IN (SELECT value FROM json_each(?3))"
            values.append(json.dumps(self.shapes(wanted)))
        sql = f"{select.format('segments')} UNION ALL {select.format('journal')} ORDER BY {order}"
        return self._database.each(sql, values)

    def _holders(self, digest: bytes) -> Iterator[tuple[Stored, int, bytes]]:
        for segment_id in self._addresses.segments_with(digest):
            for stored in self._readings.load("segments", "s.id = ?", segment_id):
                yield from holders_in(stored, digest)
        for table in ("journal", "waiting"):
            for stored in self._readings.load(table, "instr(prefixes, ?)", digest[:PREFIX]):
                yield from holders_in(stored, digest)


def span_of(wanted: Filter) -> tuple[int, int]:
    """A reading counts as known from its own time."""
    known_until = None if wanted.as_of_ms is None else wanted.as_of_ms + 1
    until = min(end for end in (2**62, wanted.until_ms, known_until) if end is not None)
    return -(2**62) if wanted.since_ms is None else wanted.since_ms, until


def has_constants(shape: Shape, constants: dict[str, str]) -> bool:
    payload = {"ns": "shared"} | shape.payload
    held = ((payload.get(key), value) for key, value in constants.items())
    return all(own == value or isinstance(own, Hole) for own, value in held)  # a slot may


def _chosen(stored: Stored, wanted: Filter) -> list[int]:
    assert stored.stamp
    payload, segment = stored.shape.payload, stored.segment
    if not set(wanted.tags) <= {*stored.stamp.tags, *payload.get("tags", ())}:
        return []
    since, until = span_of(wanted)
    chosen = [index for index, time in enumerate(segment.times) if since <= time < until]
    for name, key in _SLOT_KEYS.items():
        if (text := getattr(wanted, name)) is not None and (slot := payload.get(key)) != text:
            column = segment.columns[slot.name] if isinstance(slot, Hole) else None  # type: ignore[call-overload]
            chosen = [index for index in chosen if column and column[index] == text]
    return chosen


def _in_order(stored: Stored, chosen: list[int], newest: bool) -> Iterator[Found]:
    assert stored.stamp
    times, numbers = stored.segment.times, stored.segment.sequences
    chosen.sort(key=lambda index: (times[index], numbers[index]), reverse=newest)
    for start in range(0, len(chosen), _BATCH):
        part = stored.segment.pick(chosen[start : start + _BATCH])
        grains = part.upgraded(stored.shape, stored.stamp)
        yield from map(Found, part.times, repeat(stored.boot), part.sequences, grains)


def holders_in(stored: Stored, digest: bytes) -> Iterator[tuple[Stored, int, bytes]]:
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
