"""Filling an Observation's slots, in bytecode. `_encode_viper` writes the same bytes, faster."""

from struct import pack_into

from ._runtime import const
from ._wide import put_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Plan = tuple[int, list[tuple[str, bytes, int]], tuple[Any, ...]]

_HEADER_TIME_AT = const(5)
_CREATED_AT = const(25)
_PAIRS = tuple(0x3030 + (n // 10 << 8) + n % 10 for n in range(100))  # "00" to "99"
_SMALL = "the buffer is too small for this grain"


def plan(parts: list[bytes], decimals: int) -> "Plan":
    # `pack_into` with a prepared format is the one copy that allocates on no runtime.
    head, tail = parts[:2]
    usual: tuple[Any, ...] = (
        10**decimals,
        decimals and decimals + 1,
        len(head) + 1,
        ">HH%ds" % len(tail),
        tail,
    )
    usual += (len(tail), ">5sHH18sIH%dsB" % (len(head) - 33), head, head[9:27], head[33:])
    return decimals, [("%ds" % len(part), part, len(part)) for part in parts], usual


def put_part(buffer: bytearray, at: int, plan: "Plan", index: int) -> int:
    layout, part, length = plan[1][index]
    if at + length > len(buffer):
        raise ValueError(_SMALL)
    pack_into(layout, buffer, at, part)
    return at + length


def begin(buffer: bytearray, plan: "Plan", seconds: int, millis: int) -> int:
    at = put_part(buffer, 0, plan, 0)
    put_time(buffer, _HEADER_TIME_AT, _CREATED_AT, seconds, millis)
    return at


def put_decimal(buffer: bytearray, at: int, value: int, decimals: int) -> int:
    first = at + 1
    if value < 0:
        value = -value
        first += 1
    last = first
    rest = value
    while rest > 9:
        rest //= 10
        last += 1
    if decimals:
        last = (last if last > first + decimals else first + decimals) + 1
    if last >= len(buffer):
        raise ValueError(_SMALL)
    buffer[at] = 0xA0 + last - at
    buffer[at + 1] = 45  # a minus sign, which a digit overwrites where there is none
    point = last - decimals if decimals else 0
    at = last
    while at >= first:
        if at == point:
            buffer[at] = 46
        else:
            buffer[at] = 48 + value % 10
            value //= 10
        at -= 1
    return last + 1


def encode(buffer: bytearray, plan: "Plan", value: int, seconds: int, millis: int) -> int:
    """One value. The usual sizes take three writes, right to left, and no loop.

    Each number is written as four digits, and the next write covers its leading zeros.
    """
    scale, fraction, at, tail_layout, tail, tail_length, head_layout, top, middle, rest = plan[2]
    size = -value if value < 0 else value
    whole = size // scale
    low = (seconds & 0xFFFF) + 0xE100
    high = (seconds >> 16) + 0x5E0B + (low >> 16)
    digits = 1 if whole < 10 else 2 if whole < 100 else 3 if whole < 1000 else 4
    point: int = at + digits + (value < 0)
    end: int = point + fraction  # the point and the decimals
    usual = whole < 10000 and fraction < 6 and 65 < high < 0x10000 and 0 <= millis < 1000
    if not usual or end + tail_length > len(buffer):
        at = put_decimal(buffer, begin(buffer, plan, seconds, millis), value, plan[0])
        return put_part(buffer, at, plan, 1)
    pairs = _PAIRS
    pack = pack_into
    size %= scale
    pack(tail_layout, buffer, end - 4, pairs[size // 100], pairs[size % 100], tail)
    mark = 46 if fraction else tail[0]
    pack(">HHB", buffer, point - 4, pairs[whole // 100], pairs[whole % 100], mark)
    if value < 0:
        buffer[at] = 45
    low &= 0xFFFF
    millis += low * 1000
    seconds = high * 1000 + (millis >> 16)
    pack(
        head_layout,
        buffer,
        0,
        top,
        high,
        low,
        middle,
        seconds,
        millis & 0xFFFF,
        rest,
        160 + end - at,
    )
    length: int = end + tail_length
    return length
