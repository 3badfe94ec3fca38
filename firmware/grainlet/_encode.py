"""Filling an Observation's slots, in bytecode. `_encode_viper` writes the same bytes, faster.

A grain is constant parts with a slot between each two. Functions are small, as in `_observation`.
"""

from struct import pack_into

from ._wide import put_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    Part = tuple[str, bytes, int, int]

_SMALL = "the buffer is too small for this grain"


def prepare(part: bytes, decimals: int) -> "Part":
    """A constant part, with the decimals of the slot before it."""
    # `pack_into` with a prepared format is the one copy that allocates on no runtime.
    return "%ds" % len(part), part, len(part), decimals


def begin(buffer: bytearray, head: "Part", seconds: int, millis: int) -> int:
    """Write the first part, with the time. Returns where the first slot is."""
    put_part(buffer, 0, head)
    put_time(buffer, seconds, millis)
    return head[2]


def put_part(buffer: bytearray, at: int, part: "Part") -> int:
    if at + part[2] > len(buffer):
        raise ValueError(_SMALL)
    pack_into(part[0], buffer, at, part[1])
    return at + part[2]


def put_slot(buffer: bytearray, at: int, part: "Part", value: int) -> int:
    """Write a number as decimal text, and then the part that follows it."""
    at = _put_decimal(buffer, at, value, part[3])
    return put_part(buffer, at, part)


def _put_decimal(buffer: bytearray, at: int, value: int, decimals: int) -> int:
    last = _length(value, decimals) + at
    if last >= len(buffer):
        raise ValueError(_SMALL)
    buffer[at] = 0xA0 + last - at
    if value < 0:
        value = -value
        at += 1
        buffer[at] = 45
    decimals = last - decimals if decimals else 0  # from here on, where the point goes
    index = last
    while index > at:
        if index == decimals:
            buffer[index] = 46
        else:
            buffer[index] = 48 + value % 10
            value //= 10
        index -= 1
    return last + 1


def _length(value: int, decimals: int) -> int:
    size = -value if value < 0 else value
    digits = 1 if size < 10 else 2 if size < 100 else 3 if size < 1000 else 4
    while size >= 10000:
        size //= 10
        digits += 1
    if decimals:
        digits = 1 + (digits if digits > decimals else decimals + 1)
    return digits + (value < 0)
