"""Grains that differ in a few values, written without encoding the rest each time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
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
        seconds = [(time // 1000).to_bytes(4, "big") for time in times]
        rows = zip(seconds, *(packed[name] for name in self._holes), strict=True)
        return list(map(self._format.__mod__, rows))

    def filler(self, names: Sequence[object]) -> tuple[bytes, Callable[[Any], Any]]:
        """For one grain at a time: `layout % pick(row)`, where a row has a packed value a name.

        The name None stands for the header's four bytes of seconds.
        """
        return self._format, itemgetter(*map(names.index, (None, *self._holes)))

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


def _escape(data: bytes) -> bytes:
    return data.replace(b"%", b"%%")
