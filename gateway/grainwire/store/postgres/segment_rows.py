"""A segment on the hub: its sealed bytes, and the same readings as arrays that SQL can read."""

import hashlib
import math
import struct
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from operator import mul
from typing import Any, NamedTuple

from ...oms.shape import Hole, Shape, shape_of
from ...oms.upgrade import parse_stamp
from ...times import HOUR_MS
from ..database import DamagedError
from ..devices import COPIED
from ..readings.segment import PREFIX, Segment, Stored, seal_digest
from ..readings.sensor import numbers, slots
from ..readings.series import Bucket
from ..replication import Sealed

SEPARATOR = "\x1f"
_UNSHOWN = str.maketrans("\0\x1f", "\ufffd\ufffd")
_PAIR = 2 * PREFIX

# What `Piece.of` takes, from `segments s JOIN shapes h`.
PIECE = (
    "s.gateway, s.id, s.shape, s.seal, s.hidden,"
    " s.salt, h.device, h.sample, s.stamp, s.boot, s.prefixes, s.data"
)
DERIVED = dict.fromkeys(("stream", "first_seq", "last_seq", "first_ms", "last_ms"), "int8") | {
    "count": "int4",
    "times": "bytea",  # as COPY is given them: see `_packed`
    "seqs": "bytea",
    "cells": "text[]",
    "hours": "bytea",
}
_INT8 = 20  # the type's number
_HOUR = struct.Struct("<Hqqiddd")  # a slot and a bucket
_TYPES = ("<i8", "<i8", "<i4", "<f8", "<f8", "<f8")


def channels(shape: Shape) -> dict[str, Any]:
    """For each channel, its slot or its constant text. '' stands for the object."""
    context = shape.payload.get("ctx", {})
    found = {"": shape.payload["o"]} if isinstance(shape.payload.get("o"), str | Hole) else {}
    slots = {name: slot for name, slot in context.items() if isinstance(slot, Hole)}
    return found | {name: slot for name, slot in slots.items() if name not in ("", "unit")}


def shown(text: str) -> str:
    """PostgreSQL's text has no NUL."""
    return text.translate(_UNSHOWN)


def _packed(numbers: list[int]) -> bytes:
    """A bigint[] in binary: a header, then each number after its length. psycopg's own is slow."""
    halves = array("I", struct.pack(f">{len(numbers)}q", *numbers))
    words = array("I", struct.pack(">III", 8, 0, 0) * len(numbers))
    words[1::3], words[2::3] = halves[::2], halves[1::2]
    return struct.pack(">5I", 1, 0, _INT8, len(numbers), 1) + words.tobytes()


def _joined(texts: list[str]) -> str:
    joined = SEPARATOR.join(texts)
    plain = "\0" not in joined and joined.count(SEPARATOR) == len(texts) - 1
    return joined if plain else SEPARATOR.join(map(shown, texts))


def stream_of(device: bytes, boot: str, sample: bytes) -> int:
    """A boot's label has a suffix that only one gateway knows, so that is left out."""
    name = device + boot.partition("-")[0].encode() + sample
    return int.from_bytes(hashlib.sha256(name).digest()[:8], "big", signed=True)


class Extent(NamedTuple):
    first_seq: int
    last_seq: int
    first_ms: int
    last_ms: int


@dataclass
class Piece:
    gateway: int
    id: int
    shape_id: int
    seal: bytes | None
    hidden: set[int]
    sealed: Sealed
    amended: bool = field(default=False, init=False)  # so that its seal no longer covers it
    _prepared: tuple[Any, ...] = field(default=(), init=False)

    @classmethod
    def of(cls, row: Any) -> "Piece":
        return cls(row[0], row[1], row[2], row[3], set(row[4]), Sealed(*row[5:12]))

    @cached_property
    def segment(self) -> Segment:
        return Segment.from_bytes(self.sealed.data, self.sealed.prefixes)

    @cached_property
    def extent(self) -> Extent:
        numbers, times = (
            sorted(self.segment.sequences),
            sorted(self.segment.times),
        )  # nearly in order
        return Extent(numbers[0], numbers[-1], times[0], times[-1])

    @cached_property
    def boot(self) -> str:
        return parse_stamp(self.sealed.stamp).boot

    @cached_property
    def stream(self) -> int:
        return stream_of(self.sealed.device, self.boot, self.sealed.sample)

    def may_be_from(self, gateway_did: str | None) -> bool:
        """Its readings name that gateway as their author, unless it imported them."""
        author = parse_stamp(self.sealed.stamp).gateway_did
        return author == gateway_did or self.sealed.device.startswith(COPIED)

    @property
    def size(self) -> int:
        return len(self.sealed.prefixes) // _PAIR

    def prepare(self) -> None:
        """Work out its columns, and let the decoded readings go: a batch of those is large."""
        try:
            whole, shape = self.segment, shape_of(self.sealed.sample)
            sizes = {len(whole.prefixes) / _PAIR, len(whole.times), *map(len, whole.columns)}
            sound = self.stream and len(whole.columns) == shape.width and sizes == {len(whole)}
        except (ValueError, TypeError, KeyError):
            sound = False
        if not (sound and len(whole) and self.extent.first_ms >= 0 and self.extent.last_ms < 2**47):
            raise DamagedError("a segment is damaged: `grainwire verify` says which")
        self._prepared = self.derived()
        del self.segment

    def cut_out(self, numbers: set[int]) -> None:
        if places := {at for at, n in enumerate(self.segment.sequences) if n in numbers}:
            self.segment = self.segment.without(places)
            self.sealed = self.sealed._replace(
                prefixes=self.segment.prefixes, data=self.segment.to_bytes()
            )
            self.hidden -= numbers
            self.amended = True
            vars(self).pop("extent", None)

    def counted(self) -> Segment:
        """Without the readings that are counted elsewhere."""
        whole = self.segment
        if not self.hidden:
            return whole
        return whole.pick([at for at, n in enumerate(whole.sequences) if n not in self.hidden])

    def stored(self, segment: Segment) -> Stored:
        """The boot's number is made unique in the fleet: it orders equal times."""
        shape, stamp = shape_of(self.sealed.sample), parse_stamp(self.sealed.stamp)
        return Stored(self.id, self.gateway << 32 | self.sealed.boot, shape, stamp, segment)

    def derived(self, *, packed: bool = True) -> tuple[Any, ...]:
        """The columns of `DERIVED`."""
        if self._prepared and packed and not (self.amended or self.hidden):
            return self._prepared
        counted = self.counted()
        cells = [
            _joined(counted.columns[slot.name] if isinstance(slot, Hole) else [slot] * len(counted))  # type: ignore[call-overload]
            for slot in channels(shape_of(self.sealed.sample)).values()
        ]
        summaries = hours(shape_of(self.sealed.sample), counted)
        numbers = (counted.times, counted.sequences)
        arrays = map(_packed, numbers) if packed else numbers
        return (self.stream, *self.extent, len(counted), *arrays, cells, summaries)


def signed_form(piece: Piece) -> tuple[object, ...]:
    return (piece.seal, seal_digest(piece.sealed), sorted(piece.hidden))


def hours(shape: Shape, segment: Segment) -> bytes:
    """Each channel's numbers, summarised by the hour."""
    if segment.times != sorted(segment.times):
        segment = segment.pick(sorted(range(len(segment)), key=segment.times.__getitem__))
    times, packed, at = segment.times, [], 0
    while at < len(times):
        hour = slice(at, bisect_left(times, (times[at] // HOUR_MS + 1) * HOUR_MS, at))
        for slot in slots(shape).values():
            if summary := _summary(times[hour], segment.columns[slot][hour]):
                packed.append(_HOUR.pack(slot, *summary))
        at = hour.stop
    return b"".join(packed)


def _summary(times: list[int], texts: list[str]) -> Bucket | None:
    """A sensor repeats its values, so each is parsed once: this runs for every reading sent."""
    counts = Counter(texts)
    _, values = numbers([0] * len(counts), list(counts))
    terms: Iterable[float] = map(mul, values, counts.values())
    if len(values) < len(counts):
        times, values = numbers(times, texts)
        terms = values
    if not values:
        return None
    # `sum` differs between versions of Python, and `verify` compares these bytes.
    return Bucket(times[0], times[-1], len(times), min(values), max(values), math.fsum(terms))


def buckets_in(packed: bytes, slot: int) -> Iterator[Bucket]:
    """One an hour, from the summaries of any number of segments."""
    import numpy as np  # a gateway that only sends never loads it

    rows = np.frombuffer(packed, [("slot", "<u2"), *zip(Bucket._fields, _TYPES, strict=True)])
    if not len(rows := rows[rows["slot"] == slot]):
        return iter(())
    rows = rows[np.argsort(rows["first_ms"], kind="stable")]
    _, starts = np.unique(rows["first_ms"] // HOUR_MS, return_index=True)
    joins = (np.minimum, np.maximum, np.add) * 2
    columns = (
        join.reduceat(rows[name], starts) for join, name in zip(joins, Bucket._fields, strict=True)
    )
    return map(Bucket, *(column.tolist() for column in columns))
