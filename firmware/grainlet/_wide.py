"""A grain's 64-bit values, written in place with small integers alone."""

from struct import pack_into

from ._runtime import const

SECONDS_AT = const(5)
MILLIS_AT = const(27)


def put_ratio(item: bytearray, top: int, bottom: int) -> None:
    """The float64 nearest to top / bottom, by long division: a board's floats are narrower."""
    pack_into("9s", item, 0, b"\xcb")
    if not top:
        return
    exponent = 1023 if top > 0 else 1023 + 2048  # the sign is the bit above the exponent
    top = abs(top)
    while top >> 1 >= bottom:
        bottom <<= 1
        exponent += 1
    while top < bottom:
        top <<= 1
        exponent -= 1
    pack_into(">H", item, 1, exponent << 4)
    _put_fraction(item, top - bottom, bottom)


def _put_fraction(item: bytearray, top: int, bottom: int) -> None:
    bit = 20  # after the marker, the sign and the exponent
    while bit < 72:
        top <<= 1
        if top >= bottom:
            top -= bottom
            item[bit >> 3] |= 128 >> (bit & 7)
        bit += 1
    if top << 1 > bottom or (top << 1 == bottom and item[8] & 1):
        last = 8
        while item[last] == 255:
            item[last] = 0
            last -= 1
        item[last] += 1


def put_time(buffer: bytearray, seconds: int, millis: int) -> None:
    """Epoch seconds as 32 bits and epoch milliseconds as 48, multiplied out in 16-bit pieces.

    They go where an Observation has them: in its header, and in `created_at`.
    """
    low = (seconds & 0xFFFF) + 0xE100  # 2020-01-01 is 0x5E0BE100
    seconds = (seconds >> 16) + 0x5E0B + (low >> 16)
    if not (66 <= seconds <= 0xFFFF and 0 <= millis < 1000):
        raise ValueError("seconds must fall between 1971 and 2106, and millis in 0..999")
    low &= 0xFFFF
    pack_into(">HH", buffer, SECONDS_AT, seconds, low)
    low = low * 1000 + millis
    seconds = seconds * 1000 + (low >> 16)
    pack_into(">IH", buffer, MILLIS_AT, seconds, low & 0xFFFF)
