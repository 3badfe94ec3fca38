"""A joined segment: one sensor's readings from many short boots, sealed as one.

A board that starts anew for each reading would else have a segment, a stamp and an entry of the
audit chain for each. It is opened as an ordinary segment for each boot.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import msgpack

from ...oms.upgrade import Stamp
from .segment import JOINED, Segment, Stored, steps

ANY_BOOT = "*"  # stands in its stamp


def is_joined(data: bytes) -> bool:
    return data[:1] == JOINED


def shared_stamp(stamp: Stamp) -> Stamp:
    return stamp._replace(boot=ANY_BOOT)


def pack_joined(parts: Sequence[Stored]) -> tuple[Segment, bytes]:
    """All their readings, and the data. Their stamps differ only in the boot, which has no `-`."""
    whole = Segment()
    for part in parts:
        whole.extend(part.segment)
    ids = [bytes.fromhex(part.stamp.boot) for part in parts if part.stamp]
    sizes = [len(part.segment) for part in parts]
    items = [whole.to_bytes(), steps([part.boot for part in parts]), ids, sizes]
    return whole, JOINED + msgpack.packb(items)


def boots_in(data: bytes) -> Iterator[tuple[int, bytes, int]]:
    """Each one's row, its id, and how many of the readings are its own."""
    _, rows, ids, sizes = msgpack.unpackb(data[1:])
    return zip(accumulate(rows), ids, sizes, strict=True)


def parts_of(whole: Stored, data: bytes) -> list[Stored]:
    parts, start = [], 0
    for row, boot_id, size in boots_in(data):
        stamp = whole.stamp and whole.stamp._replace(boot=boot_id.hex())
        segment = whole.segment.cut(start, start := start + size)
        parts.append(Stored(whole.id, row, whole.shape, stamp, segment))
    if start != len(whole.segment) or not all(part.segment for part in parts):
        raise ValueError("its boots do not add up to its readings")
    return parts
