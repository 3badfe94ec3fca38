"""What the rows of segments and grains carry so that a series is quick to read.

It lies in the same row as its source, so it goes wherever that goes.
"""

import json
import math
import struct
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from ...oms.grain import Grain
from ...oms.shape import Shape
from ..segment import Segment
from ..sensor import grain_placing, numbers, reading_of, slots
from ..series import HOUR_MS, Bucket, cut

SAMPLE = ("series", "numbers")
_HOUR = struct.Struct("<Hqqiddd")  # a slot and a bucket
_TYPES = ("<i8", "<i8", "<i4", "<f8", "<f8", "<f8")


def hours(shape: Shape, segment: Segment) -> bytes:
    """Each channel's numbers, summarised by the hour."""
    packed = []
    for slot in slots(shape).values():
        run, at = numbers(segment.times, segment.columns[slot]), 0
        for bucket in cut(run):
            # `sum` differs between versions of Python, and `verify` compares these bytes.
            total = math.fsum(run[1][at : at + bucket.size])
            packed.append(_HOUR.pack(slot, *bucket[:-1], total))
            at += bucket.size
    return b"".join(packed)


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


def sample(grain: Grain, private: bool) -> dict[str, Any]:
    """The columns of `SAMPLE`. A series is one description of a sensor, in one placing."""
    if private or (reading := reading_of(grain)) is None:
        return dict.fromkeys(SAMPLE)
    described, values = json.dumps([reading.sensor, grain_placing(grain)]), reading.values
    return {
        "series": sha256(described.encode()).digest()[:16],
        "numbers": [values.get(channel) for channel in reading.sensor.channels],
    }
