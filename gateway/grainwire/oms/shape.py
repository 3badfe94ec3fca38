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

    def __init__(self, between: tuple[bytes, ...], holes: list[object]) -> None:
        """The header's time, and then each hole, stands between two of these constant parts."""
        self.between = between
        self.holes = holes

    @classmethod
    def of(cls, header: bytes, payload: dict[str, Any]) -> "Template":
        """`header` is the five bytes before the time. Keys may come in any order."""
        packer = msgpack.Packer(buf_size=1024)
        between, holes = [bytearray(header), bytearray()], []

        def lay_out(value: Any) -> None:
            if isinstance(value, Hole):
                holes.append(value.name)
                between.append(bytearray())
            elif isinstance(value, dict):
                between[-1] += packer.pack_map_header(len(value))
                for key in sorted(value):
                    between[-1] += packer.pack(key)
                    lay_out(value[key])
            elif isinstance(value, list):
                between[-1] += packer.pack_array_header(len(value))
                for item in value:
                    lay_out(item)
            else:
                between[-1] += packer.pack(value)

        lay_out(payload)
        return cls(tuple(map(bytes, between)), holes)

    def with_constant(self, name: object, value: object) -> "Template":
        """The same, with that hole filled for good."""
        at, parts = self.holes.index(name), self.between
        joined = parts[at + 1] + msgpack.packb(value, buf_size=256) + parts[at + 2]
        holes = self.holes[:at] + self.holes[at + 1 :]
        return Template((*parts[: at + 1], joined, *parts[at + 3 :]), holes)

    def fill(self, times: list[int], values: Mapping[object, Iterable[Any]]) -> list[bytes]:
        """One grain for each time. A hole named "time" takes it too."""
        pack = msgpack.Packer(buf_size=1024).pack
        values = {"time": times, **values}
        packed = {name: list(map(pack, values[name])) for name in set(self.holes)}
        return list(self.join(header_seconds(times), packed))

    def join(self, seconds: list[bytes], packed: Mapping[object, list[bytes]]) -> Iterator[bytes]:
        """The same, from values that are packed already."""
        columns: list[Any] = [None] * (2 * len(self.between) - 1)
        columns[::2] = [[part] * len(seconds) for part in self.between]
        columns[1::2] = seconds, *map(packed.__getitem__, self.holes)
        return map(b"".join, zip(*columns, strict=True))


def header_seconds(times: list[int]) -> list[bytes]:
    return [(time // 1000).to_bytes(4, "big") for time in times]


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
        self.template = Template.of(sample[:5], self.payload)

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
