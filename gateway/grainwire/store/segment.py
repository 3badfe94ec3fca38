"""A segment: readings of one shape from one boot, as columns. Both grains are rebuilt from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import sub

import msgpack
import zstandard

from ..oms.shape import Shape
from ..oms.upgrade import Stamp, digests, upgrade
from .database import DamagedError

PREFIX = 4  # bytes kept of each address; a reading has two
_PLAIN, _ZSTD = b"\x00", b"\x01"
_WORTH_COMPRESSING = 200
_MAX_BYTES = 64 << 20


@dataclass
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

    def originals(self, shape: Shape) -> list[bytes]:
        return shape.grains(self.created, self.columns)

    def upgraded(
        self, shape: Shape, stamp: Stamp, sources: list[bytes] | None = None
    ) -> list[bytes]:
        sources = sources or digests(self.originals(shape))
        return upgrade(shape, stamp, sources, self.sequences, self.times, self.columns)

    def address_prefixes(self, shape: Shape, stamp: Stamp | None) -> bytes:
        """For each reading, the start of the board grain's address, then of the upgraded one's."""
        sources = digests(self.originals(shape))
        upgrades = digests(self.upgraded(shape, stamp, sources)) if stamp else sources
        return b"".join([a[:PREFIX] + b[:PREFIX] for a, b in zip(sources, upgrades, strict=True)])

    def to_bytes(self) -> bytes:
        corrections = map(sub, self.times, self.created)
        numbers = [_steps(self.sequences), _steps(self.created), _steps(corrections)]
        data: bytes = msgpack.packb(numbers + self.columns)
        if len(data) < _WORTH_COMPRESSING:
            return _PLAIN + data
        return _ZSTD + zstandard.compress(data, 3)

    @classmethod
    def from_bytes(cls, data: bytes, prefixes: bytes) -> "Segment":
        try:
            body = data[1:]
            if data[:1] == _ZSTD:
                body = zstandard.ZstdDecompressor().stream_reader(body).read(_MAX_BYTES)
            sequences, created, corrections, *columns = msgpack.unpackb(body)
            created = list(accumulate(created))
            times = [a + b for a, b in zip(created, accumulate(corrections), strict=True)]
            return cls(list(accumulate(sequences)), created, times, columns, prefixes)
        except (ValueError, TypeError, zstandard.ZstdError) as error:
            raise DamagedError("a segment is damaged: `grainwire verify` says which") from error


def _steps(numbers: Iterable[int]) -> list[int]:
    values = list(numbers)
    return list(map(sub, values, [0, *values]))
