"""A grain as rows of a table. Every export for other tools, and `query`, starts from these."""

import json
import math
import re
from importlib import import_module
from typing import Any, NamedTuple

from ..oms.errors import GrainwireError
from ..oms.fields import standard_type
from ..oms.grain import read_trusted

NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_VALUES = ("object", "content", "description", "conclusion")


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


def row_of(data: bytes) -> Row:
    grain = read_trusted(data)
    fields = grain.fields
    context = fields["context"] if isinstance(fields.get("context"), dict) else {}
    return Row(
        grain.time_ms,
        as_text(context.get("gw:device")),
        as_text(fields.get("observer_id")),
        as_text(fields.get("observer_type")),
        as_text(fields.get("subject")),
        as_text(next((fields[name] for name in _VALUES if name in fields), None)),
        as_text(context.get("unit")),
        {k: v for k, v in context.items() if k != "unit" and not k.startswith("gw:")},
        as_text(context.get("gw:clock")),
        as_text(context.get("gw:boot")),
        as_text(context.get("gw:seq")),
        as_text(fields.get("frame_id")),
        as_text(fields.get("sync_group")),
        grain.address,
        standard_type(fields["type"]) or fields["type"],
        as_text(fields.get("namespace", "shared")),
    )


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
            f"this needs {name}: `pip install {name}`, or install grainwire's `{extra}` extra"
        ) from None
