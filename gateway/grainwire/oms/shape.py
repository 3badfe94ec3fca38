"""A shape: what the grains of one sensor have in common.

It is written as a sample grain, in which an empty string in `context`, `object` or `sync_group`
is a slot. A reading is then a time and one string a slot, in the grain's own order.
"""

from functools import lru_cache
from typing import Any

from . import canonical
from .grain import HEADER
from .template import Hole, Template

_SAMPLE_TIME = 1577836800000
_SLOT_KEYS = ("o", "sg")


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
