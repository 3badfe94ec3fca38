"""A bundle: what one commit brings of several sensors, as one row of the journal.

It is made to be cheap to write, and lasts only until the next seal. Each reading has one value, and
is a record of four MessagePack items: its number, its `created_at`, how far its resolved time lies
from that, and its text. Records can be joined without being read.
"""

from collections.abc import Iterable, Iterator
from operator import add

import msgpack

from ..database import DamagedError
from .segment import BUNDLE, PREFIX, Segment, compressed, decompressed

Owner = tuple[int, int, int]  # the rows of a shape, a boot and a stamp
Piece = tuple[Owner, bytes | bytearray, bytes | bytearray]  # with its prefixes and its records

_FIELDS = 5  # of a piece: its owner, the size of its prefixes, and its records
_ITEMS = 4
_ARRAY = b"\xdd"  # how MessagePack starts a long one


def is_bundle(data: object) -> bool:
    return isinstance(data, bytes) and data[:1] == BUNDLE


def pack_bundle(pieces: Iterable[Piece]) -> tuple[bytes, bytes]:
    """Its prefixes and its data."""
    starts, items = [], list[object]()
    for owner, prefixes, records in pieces:
        starts.append(prefixes)
        items += owner
        items += len(prefixes), records
    return b"".join(starts), BUNDLE + compressed(items, to_keep=False)


def pieces_in(prefixes: bytes, data: bytes) -> Iterator[Piece]:
    items, start = iter(decompressed(data[1:])), 0
    for shape, boot, stamp, size, records in zip(*[items] * _FIELDS, strict=True):
        yield (shape, boot, stamp), prefixes[start : (start := start + size)], records


def segment_from(prefixes: bytes | bytearray, records: bytes | bytearray) -> Segment:
    size = _ITEMS * len(prefixes) // (2 * PREFIX)
    try:
        items = msgpack.unpackb(_ARRAY + size.to_bytes(4, "big") + records)
        numbers, created, corrections, texts = (items[at::_ITEMS] for at in range(_ITEMS))
        times = list(map(add, created, corrections)) if any(corrections) else created.copy()
    except (ValueError, TypeError) as error:
        raise DamagedError("a bundle is damaged: `grainwire verify` says which") from error
    return Segment(numbers, created, times, [texts], bytes(prefixes))
