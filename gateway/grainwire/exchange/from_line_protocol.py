"""InfluxDB's line protocol as a table: a row for each field, or a row as our CSV has them.

The point `air,room=hall temp=21.5 1768471200` is a reading of the sensor `air hall temp`. Every
point needs a time, whose precision is told by its size.
"""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ..oms.errors import GrainwireError
from ..oms.fields import standard_type
from .choices import Notes
from .logger.layout import MAX_COLUMNS, Layout, Line, lines_of
from .rows import number_of
from .text import Text

_NAME = r"(?:[^ ,=\\\n]|\\.)+"
_TAG = rf",({_NAME})=((?:[^ ,\\\n]|\\.)+)"
_NUMBER = r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_FIELD = rf'({_NAME})=(?:"((?:[^"\\]|\\.)*)"|({_NUMBER})[iu]?|((?i:true|false|t|f)))'
_POINT = re.compile(
    rf"(?P<measurement>(?:[^ ,\\\n]|\\.)+)(?P<tags>(?:{_TAG})*) +"
    rf"(?P<fields>{_FIELD}(?:,{_FIELD})*)(?: +(?P<time>-?\d+))?"
)
_BETWEEN = ("#", "CREATE DATABASE ")  # `influx_inspect export` starts with both
_OUR_TAGS = {"device", "frame", "place", "pose", "pose_frame", "sensor", "subject", "tags", "unit"}
_OUR_COLUMNS = {"device": "device", "sensor": "observer_id", "subject": "subject", "unit": "unit"}
_OUR_COLUMNS |= {"frame": "frame_id", "place": "place", "pose": "pose", "tags": "tags"}
_NO_CHANNEL = re.compile(r"text|details|pose_q?[xyzw]")


class Point(NamedTuple):
    line: int
    measurement: str
    tags: dict[str, str]
    fields: dict[str, str]
    time: str


def is_line_protocol(start: str) -> bool:
    """By its first lines. A logger's `T=21.5 H=60` has the form too, but a measurement has no =."""
    lines = (line.strip() for line in start.splitlines())
    first = list(islice((line for line in lines if line and not line.startswith(_BETWEEN)), 20))
    points = filter(None, map(_POINT.fullmatch, first))
    return 2 * sum("=" not in point["measurement"] for point in points) >= len(first) > 0


def layout_of(text: Text, notes: Notes) -> Layout:
    keys: set[str] = set()
    all_grains = True
    for point in _points(text, notes):
        keys.update(point.tags)
        all_grains = all_grains and bool(standard_type(point.measurement))
        if len(keys) > MAX_COLUMNS:
            raise GrainwireError(f"line {point.line}: the limit is {MAX_COLUMNS} different tags")
    tags = sorted(keys)
    ours = keys <= _OUR_TAGS and (all_grains or keys >= {"sensor", "subject"})

    def rows(_: Notes) -> Iterator[Line]:
        for point in _points(text, Notes(skip_bad=True)):
            for row in _our_rows(point) if ours else _rows(point, tags):
                yield point.line, row

    headings = ["_time", "_measurement", "_field", "_value", *tags]
    if ours:
        headings = ["time", "observer_type", "content_address", "context", "channel", "value"]
        headings += _OUR_COLUMNS.values()
    return Layout.of(headings, rows)


def _points(text: Text, notes: Notes) -> Iterator[Point]:
    for number, line in enumerate(map(str.strip, lines_of(text, notes)), 1):
        if not line or line.startswith(_BETWEEN):
            continue
        if not (point := _POINT.fullmatch(line)):
            notes.bad(number, "it is not line protocol, such as `air,room=hall t=21.5 1768471200`")
        elif not point["time"]:
            notes.bad(number, "it has no time, and the present one would make each import add it")
        else:
            tags = {_name(key): _name(value) for key, value in re.findall(_TAG, point["tags"])}
            fields = {
                _name(key): _value(*rest) for key, *rest in re.findall(_FIELD, point["fields"])
            }
            yield Point(number, _name(point["measurement"]), tags, fields, point["time"])


def _name(text: str) -> str:
    return re.sub(r"\\([ ,=])", r"\1", text) if "\\" in text else text


def _value(text: str, number: str, truth: str) -> str:
    if truth:
        return "true" if truth[0] in "tT" else "false"
    return number or re.sub(r'\\(["\\nr])', lambda m: {"n": "\n", "r": "\r"}.get(m[1], m[1]), text)


def _rows(point: Point, tags: list[str]) -> Iterator[list[str]]:
    named = [point.tags.get(key, "") for key in tags]
    return ([point.time, point.measurement, *field, *named] for field in point.fields.items())


def _our_rows(point: Point) -> Iterator[list[str]]:
    """The line's number stands for the address, which keeps a reading's channels together."""
    fields = dict(point.fields)
    value = fields.pop("text", "") or fields.pop("value", "")
    context = {
        name.removesuffix("_text").removeprefix("channel_"): text
        for name, text in fields.items()
        if not _NO_CHANNEL.fullmatch(name)
    }
    channels = {n: t for n, t in context.items() if not value and number_of(t) is not None}
    rest = json.dumps({name: text for name, text in context.items() if name not in channels})
    start = [point.time, point.measurement, str(point.line), rest]
    tags = point.tags | ({"sensor": ""} if "pose_x" in fields else {})  # a memory is no reading
    named = [tags.get(key, "") for key in _OUR_COLUMNS]
    return ([*start, *channel, *named] for channel in channels.items() or [("", value)])
