"""Filling an Observation's slots, in viper. `_encode` writes the same bytes, and says how.

Viper checks no bounds, so each function checks the room before it writes.
"""

from struct import pack

from ._wide import put_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any as object  # viper knows only its own type names

    from ._viper import micropython, ptr8, ptr16, uint

_LARGEST = 0x3FFFFFFF
_SMALLEST = -0x3FFFFFFF
_SMALL = "the buffer is too small for this grain"
_BAD_TIME = "seconds must fall between 1971 and 2106, and millis in 0..999"
_len = len  # a built-in name takes longer to find than the call does


def prepare(part: bytes, decimals: int) -> bytearray:
    return bytearray(pack("HH", len(part), decimals) + part)


@micropython.viper
def begin(buffer: object, head: ptr16, since_2020: object, millis: int) -> int:
    length = head[0]
    if length > int(_len(buffer)):
        raise ValueError(_SMALL)
    buffer[0] = 1  # viper would write through a read-only buffer; this raises for one
    out = ptr8(buffer)
    to = out
    source = ptr8(uint(head) + uint(4))
    for _ in range(length >> 2):  # the loop's own steps cost more than a byte's copy
        to[0] = source[0]
        to[1] = source[1]
        to[2] = source[2]
        to[3] = source[3]
        to = ptr8(uint(to) + uint(4))
        source = ptr8(uint(source) + uint(4))
    for at in range(length & 3):
        to[at] = source[at]
    if since_2020 > _LARGEST or since_2020 < _SMALLEST:  # too wide for a 32-bit word to be sure of
        put_time(buffer, since_2020, millis)
        return length
    seconds = int(since_2020)
    low = (seconds & 0xFFFF) + 0xE100
    high = (seconds >> 16) + 0x5E0B + (low >> 16)
    if high < 66 or high > 0xFFFF or millis < 0 or millis > 999:
        raise ValueError(_BAD_TIME)
    low &= 0xFFFF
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
    return length


@micropython.viper
def put_part(buffer: object, at: int, part: ptr16) -> int:
    length = part[0]
    if at + length > int(_len(buffer)):
        raise ValueError(_SMALL)
    out = ptr8(uint(ptr8(buffer)) + uint(at))
    source = ptr8(uint(part) + uint(4))
    for byte in range(length):
        out[byte] = source[byte]
    return at + length


@micropython.viper
def put_slot(buffer: object, at: int, part: ptr16, value: int) -> int:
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
    if part[1]:
        if last < first + part[1]:
            last = first + part[1]
        last += 1
        point = last - part[1]
    length = part[0]
    if last + length >= int(_len(buffer)):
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
    # The part is copied here, since a call to `put_part` would take as long as the copy.
    to = ptr8(uint(out) + uint(last + 1))
    source = ptr8(uint(part) + uint(4))
    for _ in range(length >> 2):
        to[0] = source[0]
        to[1] = source[1]
        to[2] = source[2]
        to[3] = source[3]
        to = ptr8(uint(to) + uint(4))
        source = ptr8(uint(source) + uint(4))
    for at in range(length & 3):
        to[at] = source[at]
    return last + 1 + length
