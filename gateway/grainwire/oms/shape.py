"""A shape: what the grains of one sensor have in common, and how they are written from it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import msgpack

from . import canonical
from .grain import HEADER

_SAMPLE_TIME = 1577836800000
_SLOT_KEYS = ("o", "sg")


class Hole(NamedTuple):
    """Stands in a payload for a value that each grain brings."""

    name: object


class Template:
    """Grains that differ in a few values, written without encoding the rest each time."""

    def __init__(self, header: bytes, payload: dict[str, Any]) -> None:
        """`header` is the five bytes before the time. Keys may come in any order."""
        self._holes: list[object] = []
        self._format = _escape(header) + b"%b" + self._lay_out(payload)

    def fill(self, times: list[int], values: Mapping[object, Iterable[Any]]) -> list[bytes]:
        """One grain for each time. A hole named "time" takes it too."""
        pack = msgpack.Packer(buf_size=1024).pack
        values = {"time": times, **values}
        packed = {name: list(map(pack, values[name])) for name in set(self._holes)}
        return list(self.join(header_seconds(times), packed))

    def join(self, seconds: list[bytes], packed: Mapping[object, list[bytes]]) -> Iterator[bytes]:
        """The same, from values that are packed already."""
        rows = zip(seconds, *map(packed.__getitem__, self._holes), strict=True)
        return map(self._format.__mod__, rows)

    def _lay_out(self, value: Any) -> bytes:
        if isinstance(value, Hole):
            self._holes.append(value.name)
            return b"%b"
        packer = msgpack.Packer(buf_size=1024)
        if isinstance(value, dict):
            items = [item for key in sorted(value) for item in (key, value[key])]
            head = packer.pack_map_header(len(value))
        elif isinstance(value, list):
            items = value
            head = packer.pack_array_header(len(value))
        else:
            return _escape(packer.pack(value))
        return _escape(head) + b"".join(map(self._lay_out, items))


def header_seconds(times: list[int]) -> list[bytes]:
    return [(time // 1000).to_bytes(4, "big") for time in times]


def _escape(data: bytes) -> bytes:
    return data.replace(b"%", b"%%")


class Shape:
    def __init__(self, sample: bytes) -> None:
        """`sample` is a grain that has been verified."""
        self.sample = sample
        payload = canonical.unpack_trusted(sample[HEADER.size :])
        self.observer_id: str = payload["oid"]
        self.observer_type: str = payload["otype"]
        self.width = 0
        self.payload: dict[str, Any] = payload | {"ca": Hole("time")}
        if "ctx" in payload:
            self.payload["ctx"] = {key: self._slot(text) for key, text in payload["ctx"].items()}
        for key in _SLOT_KEYS:
            if key in payload:
                self.payload[key] = self._slot(payload[key])
        self.template = Template(sample[:5], self.payload)

    def grains(self, created: list[int], columns: list[list[str]]) -> list[bytes]:
        """The board's own bytes."""
        return self.template.fill(created, dict(enumerate(columns)))

    def _slot(self, value: Any) -> Any:
        if value != "":
            return value
        self.width += 1
        return Hole(self.width - 1)


shape_of = lru_cache(maxsize=4096)(Shape)


def split(grain: bytes) -> tuple[Shape, int, list[str]]:
    """The shape, `created_at` and slot values of a whole grain that has been verified."""
    payload = canonical.unpack_trusted(grain[HEADER.size :])
    context = payload.get("ctx", {})
    places = [(context, key) for key, text in context.items() if key != "unit" or not text]
    places += [(payload, key) for key in _SLOT_KEYS if isinstance(payload.get(key), str)]
    values = [holder[key] for holder, key in places]
    for holder, key in places:
        holder[key] = ""
    created, payload["ca"] = payload["ca"], _SAMPLE_TIME
    header = grain[:5] + (_SAMPLE_TIME // 1000).to_bytes(4, "big")
    return shape_of(header + canonical.pack(payload)), created, values
