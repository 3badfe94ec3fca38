"""What the rows of segments and grains carry so that a series is quick to read.

It lies in the same row as its source, so it goes wherever that goes.
"""

import json
import math
import struct
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import sha256
from operator import mul
from typing import Any

from ....oms.grain import Grain
from ....oms.shape import Shape
from ...segment import Segment
from ...series.reader import HOUR_MS, Bucket
from ...series.sensor import grain_placing, numbers, reading_of, slots

SAMPLE = ("series", "numbers")
_HOUR = struct.Struct("<Hqqiddd")  # a slot and a bucket
_TYPES = ("<i8", "<i8", "<i4", "<f8", "<f8", "<f8")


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


def sample(grain: Grain, private: bool) -> dict[str, Any]:
    """The columns of `SAMPLE`. A series is one description of a sensor, in one placing."""
    if private or (reading := reading_of(grain)) is None:
        return dict.fromkeys(SAMPLE)
    described, values = json.dumps([reading.sensor, grain_placing(grain)]), reading.values
    return {
        "series": sha256(described.encode()).digest()[:16],
        "numbers": [values.get(channel) for channel in reading.sensor.channels],
    }
