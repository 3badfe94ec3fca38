"""A segment on the hub: its sealed bytes, and the same readings as arrays that SQL can read."""

import hashlib
import struct
from array import array
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ...oms.shape import Shape, shape_of
from ...oms.template import Hole
from ...oms.upgrade import parse_stamp
from ..database import DamagedError
from ..readings import Stored
from ..replica.batch import Sealed
from ..segment import PREFIX, Segment
from .views.columns import hours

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
        """A boot's label has a suffix that only one gateway knows, so that is left out."""
        name = self.sealed.device + self.boot.partition("-")[0].encode() + self.sealed.sample
        return int.from_bytes(hashlib.sha256(name).digest()[:8], "big", signed=True)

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

    def readings(self) -> list[tuple[int, bytes]]:
        """Each one's number, and the starts of its two addresses."""
        prefixes = self.segment.prefixes
        pairs = (prefixes[at : at + _PAIR] for at in range(0, len(prefixes), _PAIR))
        return list(zip(self.segment.sequences, pairs, strict=True))

    def cut_out(self, numbers: set[int]) -> None:
        kept = [(at, pair) for at, (n, pair) in enumerate(self.readings()) if n not in numbers]
        if len(kept) < len(self.segment):
            self.segment = self.segment.pick([at for at, _ in kept])
            self.segment.prefixes = b"".join(pair for _, pair in kept)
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
