"""A segment: readings of one shape from one boot, as columns. Both grains are rebuilt from it."""

import hashlib
import threading
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import add, sub
from typing import Any, NamedTuple

import msgpack
import zstandard

from ...oms.shape import Shape
from ...oms.upgrade import Stamp, address_starts, digests, upgrade
from ..database import DamagedError

PREFIX = 4  # bytes kept of each address; a reading has two
_PLAIN, _ZSTD, JOINED, BUNDLE = b"\x00", b"\x01", b"\x02", b"\x03"  # the first byte of the data
_WORTH_COMPRESSING = 200
_WORTH_IT_FOR_A_WHILE = 1000
_MAX_BYTES = 64 << 20


class _Codecs(threading.local):
    """Making one costs more than using it on a few readings."""

    def __init__(self) -> None:
        self.packer = msgpack.Packer(buf_size=16384)
        self.compressor = zstandard.ZstdCompressor(level=3)
        self.decompressor = zstandard.ZstdDecompressor()


_codecs = _Codecs()


@dataclass(slots=True)
class Segment:
    sequences: list[int] = field(default_factory=list)
    created: list[int] = field(default_factory=list)  # the board's own `created_at`
    times: list[int] = field(default_factory=list)  # resolved; the uptime while a reading waits
    columns: list[list[str]] = field(default_factory=list)
    prefixes: bytes = b""

    def __len__(self) -> int:
        return len(self.sequences)

    def extend(self, other: "Segment") -> None:
        if not self.sequences:
            self.columns = [[] for _ in other.columns]
        self.sequences += other.sequences
        self.created += other.created
        self.times += other.times
        for column, more in zip(self.columns, other.columns, strict=True):
            column += more
        self.prefixes += other.prefixes

    def cut(self, start: int, end: int) -> "Segment":
        return Segment(
            self.sequences[start:end],
            self.created[start:end],
            self.times[start:end],
            [column[start:end] for column in self.columns],
            self.prefixes[2 * PREFIX * start : 2 * PREFIX * end],
        )

    def pick(self, indexes: Sequence[int]) -> "Segment":
        """The readings at these places, without their prefixes."""
        sequences, created, times, *columns = (
            [column[index] for index in indexes]  # type: ignore[index]
            for column in (self.sequences, self.created, self.times, *self.columns)
        )
        return Segment(sequences, created, times, columns)

    def without(self, indexes: Container[int]) -> "Segment":
        kept = [index for index in range(len(self)) if index not in indexes]
        rest, pair = self.pick(kept), 2 * PREFIX
        rest.prefixes = b"".join(self.prefixes[pair * at : pair * (at + 1)] for at in kept)
        return rest

    def named(self) -> list[tuple[int, bytes]]:
        """Each reading's number, and the starts of its two addresses."""
        pair, prefixes = 2 * PREFIX, self.prefixes
        pairs = (prefixes[at : at + pair] for at in range(0, len(prefixes), pair))
        return list(zip(self.sequences, pairs, strict=True))

    def originals(self, shape: Shape) -> list[bytes]:
        return shape.grains(self.created, self.columns)

    def upgraded(
        self, shape: Shape, stamp: Stamp, sources: list[bytes] | None = None
    ) -> list[bytes]:
        sources = sources or digests(self.originals(shape))
        return upgrade(shape, stamp, sources, self.sequences, self.times, self.columns)

    def address_prefixes(self, shape: Shape, stamp: Stamp | None) -> bytes:
        """For each reading, the start of the board grain's address, then of the upgraded one's."""
        if stamp is None:
            return b"".join([source[:PREFIX] * 2 for source in digests(self.originals(shape))])
        numbers = (self.sequences, self.created, self.times)
        return address_starts(shape, stamp, PREFIX, *numbers, self.columns)

    def to_bytes(self, *, to_keep: bool = True) -> bytes:
        corrections = [0] * len(self.times)
        if self.times != self.created:
            corrections = steps(list(map(sub, self.times, self.created)))
        numbers = [steps(self.sequences), steps(self.created), corrections]
        return compressed(numbers + self.columns, to_keep=to_keep)

    @classmethod
    def from_bytes(cls, data: bytes, prefixes: bytes) -> "Segment":
        try:
            if data[:1] == JOINED:
                data = msgpack.unpackb(data[1:])[0]
            sequences, created, corrections, *columns = decompressed(data)
            created = list(accumulate(created))
            if len(corrections) != len(created):
                raise ValueError("its columns differ in length")
            times = created.copy()
            if corrections.count(0) != len(corrections):
                times = list(map(add, created, accumulate(corrections)))
            return cls(list(accumulate(sequences)), created, times, columns, prefixes)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise DamagedError("a segment is damaged: `grainwire verify` says which") from error


def compressed(items: list[Any], *, to_keep: bool) -> bytes:
    data: bytes = _codecs.packer.pack(items)
    if len(data) < (_WORTH_COMPRESSING if to_keep else _WORTH_IT_FOR_A_WHILE):
        return _PLAIN + data
    return _ZSTD + _codecs.compressor.compress(data)


def decompressed(data: bytes) -> Any:
    """It raises ValueError for damage."""
    body = data[1:]
    try:
        if data[:1] == _ZSTD:
            if not 0 <= zstandard.frame_content_size(body) <= _MAX_BYTES:
                raise ValueError("it claims to be too large")
            body = _codecs.decompressor.decompress(body)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from error
    return msgpack.unpackb(body)


def steps(numbers: list[int]) -> list[int]:
    return list(map(sub, numbers, [0, *numbers])) if len(numbers) > 1 else numbers


def seal_digest(sealed: Sequence[object]) -> str:
    return hashlib.sha256(msgpack.packb(list(sealed))).hexdigest()


class Stored(NamedTuple):
    """A segment, with what rebuilds its grains."""

    id: int
    boot: int
    shape: Shape
    stamp: Stamp | None
    segment: Segment


def last_of(segment: Segment) -> Segment:
    return segment.pick([max(reversed(range(len(segment))), key=segment.times.__getitem__)])
