"""InfluxDB's line protocol: a measurement for each sensor type, and a field for each value."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import IO

from .rows import Row, number_of, row_of

# The protocol has no way to write these in a name.
_UNWRITABLE = re.compile(r"[\x00-\x1f\\]")
_MAX_TEXT = 16_000  # characters: a string field holds 64 KB


def write(file: IO[bytes], grains: Iterable[bytes]) -> None:
    now = -1
    points: Counter[str] = Counter()
    for row in map(row_of, grains):
        if row.time != now:
            now = row.time
            points.clear()
        names = (row.device, row.frame_id, row.observer_id, row.subject, row.unit)
        series = _series(row.observer_type or row.type, *names)
        # InfluxDB keeps one point for a series and a time, so equal times move apart by 1 ns.
        file.write(f"{series} {_fields(row)} {now * 1_000_000 + points[series]}\n".encode())
        points[series] += 1


@lru_cache(maxsize=4096)
def _series(measurement: str, *names: str) -> str:
    tags = zip(("device", "frame", "sensor", "subject", "unit"), names, strict=True)
    # A line that starts with # is a comment, and a name that starts with _ is reserved.
    start = re.sub("[, ]", r"\\\g<0>", _UNWRITABLE.sub("_", measurement).lstrip("#_") or "reading")
    return start + "".join(f",{key}={_name(text)}" for key, text in tags if text)


def _fields(row: Row) -> str:
    if channels := row.channels():
        return ",".join(f"{_field(name)}={float(text)!r}" for name, text in channels.items())
    if (number := number_of(row.value)) is not None:
        return f"value={number!r}"
    # A field has one type for good, so text does not share `value` with numbers.
    text = row.value[:_MAX_TEXT].replace("\\", "\\\\").replace('"', '\\"')
    return 'text="' + text.replace("\n", "\\n").replace("\r", "\\r") + '"'


def _field(channel: str) -> str:
    taken = channel in ("", "time", "text", "device", "frame", "sensor", "subject", "unit")
    return _name(f"channel_{channel}" if taken or channel.startswith("_") else channel)


def _name(text: str) -> str:
    return re.sub("[,= ]", r"\\\g<0>", _UNWRITABLE.sub("_", text))
