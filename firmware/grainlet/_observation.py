"""The encoder: one sensor's readings as whole grains."""

from ._layout import Layout, checked_text
from ._pack import MAX_GRAIN, decimal_text, packed, put_text_length
from ._runtime import load, viper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ._sync_group import SyncGroup


class Observation:
    """Encodes one sensor's readings. A shape that cannot fit 512 bytes raises ValueError.

    Keywords: namespace, subject, relation, confidence, unit, decimals, channels, frame_id,
    sync_group and context.
    """

    def __init__(self, observer_id: str, observer_type: str, **keywords: "Any") -> None:
        layout = Layout(observer_id, observer_type, **keywords)
        self._parts = layout.parts
        self._decimals = layout.decimals
        self._order = layout.order
        self._group = layout.group
        self._use(viper("_encode_viper") or load("_encode"))

    def _use(self, encoder: "Any") -> None:
        self._encoder = encoder
        self._plan = encoder.plan(self._parts, self._decimals)
        self._encode: Callable[..., int] = encoder.encode
        self._quick = None if self._order or self._group else int  # the type with a path of its own

    def encode_into(self, buffer: bytearray, value: "Any", seconds: int, millis: int = 0) -> int:
        """Write one reading at the start of `buffer`, and return its length.

        `value` is a scaled integer, a sequence of them with one a channel, or text.
        `seconds` counts from 2020-01-01 UTC. Integers below 2**30 allocate nothing.
        """
        if type(value) is self._quick and -0x3FFFFFFF <= value <= 0x3FFFFFFF:
            encode = self._encode
            return encode(buffer, self._plan, value, seconds, millis)
        return self._encode_slots(buffer, value, seconds, millis)

    def _encode_slots(self, buffer: bytearray, value: "Any", seconds: int, millis: int) -> int:
        encoder = self._encoder
        plan = self._plan
        order = self._order
        if order and len(value) != len(order):
            raise ValueError("this sensor takes one value a channel")
        at: int = encoder.begin(buffer, plan, seconds, millis)
        part = 1
        while part <= (len(order) or 1):
            item = value[order[part - 1]] if order else value
            if type(item) is int and -0x3FFFFFFF <= item <= 0x3FFFFFFF:
                at = encoder.put_decimal(buffer, at, item, self._decimals)
            else:
                at = self._put_text(buffer, at, item)
            at = encoder.put_part(buffer, at, plan, part)
            part += 1
        if self._group:
            at = encoder.put_part(buffer, self._put_group(buffer, at, self._group), plan, part)
        if at > MAX_GRAIN:
            raise ValueError("this reading makes the grain longer than 512 bytes")
        return at

    def _put_text(self, buffer: bytearray, at: int, value: object) -> int:
        if isinstance(value, int):
            item = packed(decimal_text(value, self._decimals))
        elif isinstance(value, str):
            item = packed(checked_text("a reading", value) if value else b"")
        else:
            raise TypeError("a value is a scaled integer or text")
        if at + len(item) > len(buffer):
            raise ValueError("the buffer is too small for this grain")
        buffer[at : at + len(item)] = item
        return at + len(item)

    def _put_group(self, buffer: bytearray, at: int, group: "SyncGroup") -> int:
        name = group._name
        length = len(name) + (1 if group._number else 0)
        rest = group._number
        while rest:
            rest //= 10
            length += 1
        if at + 2 + length > len(buffer):
            raise ValueError("the buffer is too small for this grain")
        at = put_text_length(buffer, at, length)
        for index in range(len(name)):
            buffer[at + index] = name[index]
        rest = group._number
        for index in range(length - 1, len(name) - 1, -1):
            buffer[at + index] = 48 + rest % 10 if rest else 45
            rest //= 10
        return at + length
