"""Filling an Observation's slots, in viper. `_encode` writes the same bytes.

Viper checks no bounds, so each function checks the room before it writes.
"""

from struct import pack

from ._wide import put_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any as object  # viper knows only its own type names

    from ._viper import micropython, ptr8, uint

_LARGEST = 0x3FFFFFFF
_SMALLEST = -0x3FFFFFFF
_SMALL = "the buffer is too small for this grain"
_BAD_TIME = "seconds must fall between 1971 and 2106, and millis in 0..999"


def plan(parts: list[bytes], decimals: int) -> bytes:
    """The decimals, then the offset of each part and of the last one's end, then the parts."""
    offsets = [2 * len(parts) + 3]
    for part in parts:
        offsets.append(offsets[-1] + len(part))
    return pack("<B" + "H" * len(offsets), decimals, *offsets) + b"".join(parts)


@micropython.viper
def put_part(buffer: object, at: int, plan: ptr8, index: int) -> int:
    start = plan[2 * index + 1] | plan[2 * index + 2] << 8
    end = plan[2 * index + 3] | plan[2 * index + 4] << 8
    if at + end - start > int(len(buffer)):
        raise ValueError(_SMALL)
    out = ptr8(buffer)
    while start + 4 <= end:  # the loop's own steps cost more than a byte's copy
        to = ptr8(uint(out) + uint(at))
        part = ptr8(uint(plan) + uint(start))
        to[0] = part[0]
        to[1] = part[1]
        to[2] = part[2]
        to[3] = part[3]
        at += 4
        start += 4
    while start < end:
        out[at] = plan[start]
        at += 1
        start += 1
    return at


@micropython.viper
def begin(buffer: object, plan: object, since_2020: object, millis: int) -> int:
    if type(buffer) is not bytearray and len(buffer):
        buffer[0] = 1  # viper would write through a read-only buffer; this raises for one
    at = int(put_part(buffer, 0, plan, 0))
    if since_2020 > _LARGEST or since_2020 < _SMALLEST:  # too wide for a 32-bit word to be sure of
        put_time(buffer, 5, 25, since_2020, millis)
        return at
    seconds = int(since_2020)
    low = (seconds & 0xFFFF) + 0xE100
    high = (seconds >> 16) + 0x5E0B + (low >> 16)
    if high < 66 or high > 0xFFFF or millis < 0 or millis > 999:
        raise ValueError(_BAD_TIME)
    low &= 0xFFFF
    out = ptr8(buffer)
    out[5] = high >> 8
    out[6] = high
    out[7] = low >> 8
    out[8] = low
    low = low * 1000 + millis
    high = high * 1000 + (low >> 16)
    out[27] = high >> 24
    out[28] = high >> 16
    out[29] = high >> 8
    out[30] = high
    out[31] = low >> 8
    out[32] = low
    return at


@micropython.viper
def put_decimal(buffer: object, at: int, value: int, decimals: int) -> int:
    first = at + 1
    if value < 0:
        value = 0 - value
        first += 1
    last = first
    power = 10
    while last < first + 9 and value >= power:
        power *= 10
        last += 1
    point = 0
    if decimals:
        if last < first + decimals:
            last = first + decimals
        last += 1
        point = last - decimals
    if last >= int(len(buffer)):
        raise ValueError(_SMALL)
    out = ptr8(buffer)
    out[at] = 0xA0 + last - at
    out[at + 1] = 45  # a minus sign, which a digit overwrites where there is none
    at = last
    while at >= first:
        if at == point:
            out[at] = 46
        else:
            tenth = value // 10
            out[at] = 48 + value - tenth * 10
            value = tenth
        at -= 1
    return last + 1


@micropython.viper
def encode(buffer: object, plan: object, value: object, seconds: object, millis: object) -> int:
    at = put_decimal(buffer, begin(buffer, plan, seconds, millis), value, ptr8(plan)[0])
    return int(put_part(buffer, at, plan, 1))
