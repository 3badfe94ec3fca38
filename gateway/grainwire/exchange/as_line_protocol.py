"""InfluxDB's line protocol: a measurement for each sensor type, and a field for each value.

The tags are `device`, `sensor`, `subject`, `frame`, `unit`, `place`, `tags`, `pose` and
`pose_frame`. The fields are `value`, the channels, `details`, and a memory's `pose_x` to `pose_qw`.
A text goes to `text` in place of `value`, and to `mode_text` in place of the channel `mode`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import IO

from .rows import Row, as_text, number_of

# The protocol has no way to write these in a name.
_UNWRITABLE = re.compile(r"[\x00-\x1f\\]")
_MAX_TEXT = 16_000  # characters: a string field holds 64 KB
_TAGS = ("device", "frame", "place", "pose", "pose_frame", "sensor", "subject", "tags", "unit")
# What a channel cannot be called, since InfluxDB or the rest of the line has the name.
_TAKEN = re.compile(
    rf"(channel_)*(|_.*|time|text|.*_text|details|pose_q?[xyzw]|{'|'.join(_TAGS)})", re.DOTALL
)


def write(file: IO[bytes], rows: Iterable[Row]) -> None:
    now = -1
    points: Counter[tuple[str, int]] = Counter()
    for row in rows:
        if row.time > now:
            now = row.time
            points.clear()
        point = (series_of(row), row.time)
        file.write(line_of(row, points[point]).encode())
        points[point] += 1


def line_of(row: Row, earlier: int = 0) -> str:
    """With its line end. InfluxDB keeps one point for a series and a time, so this one moves on
    by 1 ns for each `earlier` one that has both."""
    return f"{series_of(row)} {_fields(row)} {row.time * 1_000_000 + earlier}\n"


def omissions(row: Row) -> Iterator[str]:
    yield "points' address, namespace, clock, boot, seq and sync_group, which .csv keeps"
    texts = (row.value, row.details, *row.context.values())
    if any(len(as_text(one)) > _MAX_TEXT for one in texts):
        yield f"the ends of texts over {_MAX_TEXT:,} characters"
    names = (row.observer_type, row.observer_id, row.subject, row.frame_id, row.unit, row.place)
    if _UNWRITABLE.search("".join((*names, row.pose_frame, *row.tags, *row.context))):
        yield "backslashes and control characters in points' names, for which _ stands"


def series_of(row: Row) -> str:
    # A device stays where it is. As a tag, any other pose would make a series of each point.
    place = (row.place, row.pose if row.device else "", row.pose_frame)
    names = (row.observer_id, row.subject, ",".join(row.tags), row.unit)
    return _series(row.observer_type or row.type, row.device, row.frame_id, *place, *names)


@lru_cache(maxsize=4096)
def _series(measurement: str, *names: str) -> str:
    tags = zip(_TAGS, names, strict=True)
    # A line that starts with # is a comment, and a name that starts with _ is reserved.
    start = re.sub("[, ]", r"\\\g<0>", _UNWRITABLE.sub("_", measurement).lstrip("#_") or "reading")
    return start + "".join(f",{key}={_name(text)}" for key, text in tags if text)


def _fields(row: Row) -> str:
    fields = [_field("value", "text", row.value)] if row.value else []
    for channel, value in row.context.items():
        taken = _TAKEN.fullmatch(channel) or (row.value and channel == "value")
        name = _name(f"channel_{channel}" if taken else channel)
        fields.append(_field(name, f"{name}_text", as_text(value)))
    if not row.device:
        fields += [f"pose_{axis}={number!r}" for axis, number in row.coordinates().items()]
    if row.details:
        fields.append(f"details={_quoted(as_text(row.details))}")
    return ",".join(fields) or 'text=""'


def _field(for_number: str, for_text: str, text: str) -> str:
    """A field has one type for good, so texts do not share one with numbers."""
    number = number_of(text)
    return f"{for_text}={_quoted(text)}" if number is None else f"{for_number}={number!r}"


def _quoted(text: str) -> str:
    text = text[:_MAX_TEXT].replace("\\", "\\\\").replace('"', '\\"')
    return '"' + text.replace("\n", "\\n").replace("\r", "\\r") + '"'


def _name(text: str) -> str:
    return re.sub("[,= ]", r"\\\g<0>", _UNWRITABLE.sub("_", text))
