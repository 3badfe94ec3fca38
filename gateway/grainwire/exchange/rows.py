"""A grain as rows of a table. Every export for other tools, and `query`, starts from these."""

import json
import math
import re
import struct
from collections.abc import Iterator
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

from ..oms.errors import GrainwireError
from ..oms.fields import context_of, standard_type
from ..oms.grain import Grain, read_trusted

NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_VALUES = ("object", "content", "description", "conclusion")
AXES = ("x", "y", "z", "qx", "qy", "qz", "qw")
_POSE = struct.Struct("<8d")  # in a memory's `gw:poses`: the time, and then the axes
# These have a column, or mean nothing outside a grain.
_SHOWN = {"type", "namespace", "observer_id", "observer_type", "subject", "frame_id", "sync_group"}
_SHOWN |= {"structural_tags", "context", "gw:device", "gw:clock", "gw:boot", "gw:seq", "gw:place"}
_SHOWN |= {"gw:pose", "gw:pose_frame", "gw:at", "gw:poses", "gw:memory", "gw:nonce"}
# How a gateway came by a reading, and what every reading says.
_PROVENANCE = {"author_did", "created_at", "derived_from", "provenance_chain", "source_type"}
_USUAL = {"relation": "mg:perceives", "confidence": 1.0, "importance": 0.3}


class Row(NamedTuple):
    """A text that the grain does not have is empty."""

    time: int  # epoch milliseconds
    device: str
    observer_id: str
    observer_type: str
    subject: str
    value: str
    unit: str
    context: dict[str, Any]
    clock: str
    boot: str
    seq: str
    frame_id: str
    sync_group: str
    content_address: str
    type: str
    namespace: str
    channel: str = ""
    place: str = ""
    tags: tuple[str, ...] = ()
    pose: str = ""  # of a device or a memory: "x,y,z", and perhaps ",qx,qy,qz,qw"
    pose_frame: str = ""
    details: dict[str, Any] | None = None  # the grain's fields that have no column

    def coordinates(self) -> dict[str, float]:
        return {
            axis: float(text) for axis, text in zip(AXES, _axes(self.pose), strict=True) if text
        }

    def cells(self) -> tuple[Any, ...]:
        """One for each of `COLUMNS`."""
        return self + _axes(self.pose)

    def channels(self) -> dict[str, str]:
        """A sensor with channels has no value, and a number in its context for each."""
        if self.value or not self.observer_id:
            return {}
        texts = ((name, as_text(value)) for name, value in self.context.items())
        return {name: text for name, text in texts if number_of(text) is not None}

    def by_channel(self) -> list["Row"]:
        """One row for each value."""
        channels = self.channels()
        rest = {name: value for name, value in self.context.items() if name not in channels}
        rows = [self._replace(channel=n, value=text, context=rest) for n, text in channels.items()]
        return rows or [self]


COLUMNS = (*Row._fields, *AXES)


def row_of(grain: bytes | Grain) -> Row:
    return _row(read_trusted(grain) if isinstance(grain, bytes) else grain)


def rows_of(grain: Grain) -> Iterator[Row]:
    """One, but for a memory's grain of poses, which has a row for each."""
    row = _row(grain)
    packed = context_of(grain.fields).get("gw:poses")
    if not (packed and isinstance(packed, bytes)) or len(packed) % _POSE.size:
        yield row
        return
    row = row._replace(observer_id=row.value, observer_type="pose", subject="", value="")
    for time, *pose in _POSE.iter_unpack(packed):
        if 0 <= time < 2**32:  # as for any grain
            yield row._replace(
                time=round(time * 1000), pose=_joined(pose), details={"gw:time": time}
            )


def _row(grain: Grain) -> Row:
    fields, context = grain.fields, context_of(grain.fields)
    value = next((name for name in _VALUES if name in fields), "")
    ours = {k: v for k, v in context.items() if k.startswith("gw:")}
    at = ours.get("gw:at")  # where a memory is, in its `frame_id`
    tags = fields.get("structural_tags")
    return Row(
        grain.time_ms,
        as_text(ours.get("gw:device")),
        as_text(fields.get("observer_id")),
        as_text(fields.get("observer_type")),
        as_text(fields.get("subject")),
        as_text(fields.get(value)),
        as_text(context.get("unit")),
        {k: v for k, v in context.items() if k != "unit" and k not in ours},
        as_text(ours.get("gw:clock")),
        as_text(ours.get("gw:boot")),
        as_text(ours.get("gw:seq")),
        as_text(fields.get("frame_id")),
        as_text(fields.get("sync_group")),
        grain.address,
        standard_type(fields["type"]) or fields["type"],
        as_text(fields.get("namespace", "shared")),
        "",
        as_text(ours.get("gw:place")),
        tuple(map(as_text, tags)) if isinstance(tags, list) else (),
        _joined(at) if isinstance(at, list) else as_text(ours.get("gw:pose")),
        as_text(fields.get("frame_id") if at else ours.get("gw:pose_frame")),
        _details(fields | ours, value, grain.time_ms) or None,
    )


def _details(fields: dict[str, Any], value: str, time_ms: int) -> dict[str, Any]:
    names = fields.keys() - _SHOWN - {value}
    names -= {name for name in ("created_at", "timestamp_ms") if fields.get(name) == time_ms}
    if "gw:seq" in fields:
        names = {n for n in names - _PROVENANCE if fields[n] != _USUAL.get(n)}
    return {name: fields[name] for name in sorted(names)}


def _joined(numbers: list[Any]) -> str:
    return ",".join(map(str, numbers))


@lru_cache(maxsize=1024)
def _axes(pose: str) -> tuple[str, ...]:
    """A text for each of `AXES`. All are empty if this is no pose."""
    parts = [part.strip() for part in pose.split(",")]
    sound = len(parts) in (3, len(AXES)) and None not in map(number_of, parts)
    return (*(parts if sound else ()), *[""] * len(AXES))[: len(AXES)]


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=bytes.hex)


def number_of(text: str) -> float | None:
    """Never NaN or infinity, which most tools refuse."""
    return number if NUMBER.fullmatch(text) and math.isfinite(number := float(text)) else None


def library(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        name = module.partition(".")[0]
        raise GrainwireError(
            f"this needs {name}, from the `{extra}` extra:"
            f" run `python3 install.py {extra}` in Grainwire's folder"
        ) from None
