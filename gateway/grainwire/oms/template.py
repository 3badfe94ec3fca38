"""Grains that differ in a few values, written without encoding the rest each time."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import msgpack


class Hole(NamedTuple):
    """Stands in a payload for a value that each grain brings."""

    name: object


class Template:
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
