"""The encoder: one sensor's readings as whole grains.

MicroPython takes the frame of a function with more than 11 words of state from the heap. So the
functions here are small, and a variable serves twice where it must.
"""

from ._layout import Layout
from ._pack import MAX_GRAIN, checked_text, decimal_text, packed, put_text_length
from ._runtime import const, quickest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_LARGEST = const(0x3FFFFFFF)  # of the integers that a 32-bit board does not allocate
_SMALL = "the buffer is too small for this grain"


class Observation:
    """Encodes one sensor's readings as grains, without a `Node`. Its keywords are unit, decimals,
    channels, kind, valid, subject, namespace, relation, confidence, frame_id, sync_group and
    context.

    A shape that cannot fit 512 bytes raises ValueError.
    """

    def __init__(self, observer_id: str, observer_type: str, **keywords: "Any") -> None:
        layout = Layout(observer_id, observer_type, **keywords)
        self._parts = layout.parts
        self._decimals = layout.decimals
        self._order = layout.order
        self._group = layout.group
        self._use(quickest("_encode"))

    def _use(self, encoder: "Any") -> None:
        self._encoder = encoder
        self._head, *self._after = [encoder.prepare(part, self._decimals) for part in self._parts]
        self._second = self._after[0]  # the part after the first slot
        self._begin: Callable[..., int] = encoder.begin
        self._put_slot: Callable[..., int] = encoder.put_slot
        self._put_part: Callable[..., int] = encoder.put_part
        self._plain = None if self._order or self._group else int  # the type with a short path

    def encode_into(self, buffer: bytearray, value: "Any", seconds: int, millis: int = 0) -> int:
        """Write one reading, and return its length.

        `value` is a scaled integer, a sequence of them with one a channel, or text. `seconds`
        counts from 2020-01-01 UTC. Integers below 2**30 allocate nothing.
        """
        millis = self._begin(buffer, self._head, seconds, millis)  # now the first slot's place
        if type(value) is self._plain and -_LARGEST <= value <= _LARGEST:
            return self._put_slot(buffer, millis, self._second, value)
        return self._put_slots(buffer, millis, value)

    def _put_slots(self, buffer: bytearray, at: int, values: "Any") -> int:
        if self._order:
            at = self._put_channels(buffer, at, values)
        else:
            at = self._put_value(buffer, at, self._second, values)
        if self._group:
            at = self._put_group(buffer, at, self._group._name)
            at = self._put_part(buffer, at, self._after[-1])
        if at > MAX_GRAIN:
            raise ValueError("this reading makes the grain longer than 512 bytes")
        return at

    def _put_channels(self, buffer: bytearray, at: int, values: "Any") -> int:
        if len(values) != len(self._order):
            raise ValueError("this sensor takes one value a channel")
        slot = 0
        while slot < len(self._order):
            at = self._put_channel(buffer, at, slot, values)
            slot += 1
        return at

    def _put_channel(self, buffer: bytearray, at: int, slot: int, values: "Any") -> int:
        values = values[self._order[slot]]
        return self._put_value(buffer, at, self._after[slot], values)

    def _put_value(self, buffer: bytearray, at: int, part: object, value: "Any") -> int:
        if type(value) is int and -_LARGEST <= value <= _LARGEST:
            return self._put_slot(buffer, at, part, value)
        at = self._put_text(buffer, at, value)
        return self._put_part(buffer, at, part)

    def _put_text(self, buffer: bytearray, at: int, value: object) -> int:
        if isinstance(value, int):
            item = packed(decimal_text(value, self._decimals))
        elif isinstance(value, str):
            item = packed(checked_text("a reading", value) if value else b"")
        else:
            raise TypeError("a value is a scaled integer or text")
        if at + len(item) > len(buffer):
            raise ValueError(_SMALL)
        buffer[at : at + len(item)] = item
        return at + len(item)

    def _put_group(self, buffer: bytearray, at: int, name: bytes) -> int:
        length = len(name) + _suffix_length(self._group._number)
        if at + 2 + length > len(buffer):
            raise ValueError(_SMALL)
        at = put_text_length(buffer, at, length)
        _copy(buffer, at, name)
        _put_suffix(buffer, at + length, self._group._number)
        return at + length


def _copy(buffer: bytearray, at: int, data: bytes) -> None:
    for index in range(len(data)):
        buffer[at + index] = data[index]


def _suffix_length(number: int) -> int:
    """A group's number follows its name after a dash, unless it is 0."""
    length = 1 if number else 0
    while number:
        number //= 10
        length += 1
    return length


def _put_suffix(buffer: bytearray, end: int, number: int) -> None:
    if number:
        while number:
            end -= 1
            buffer[end] = 48 + number % 10
            number //= 10
        buffer[end - 1] = 45
