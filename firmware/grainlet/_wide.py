"""A grain's 64-bit values, written in place with small integers alone."""

from struct import pack_into


def put_ratio(buffer: bytearray, at: int, top: int, bottom: int) -> int:
    """The float64 nearest to top / bottom, by long division: a board's floats are narrower."""
    pack_into(">BII", buffer, at, 0xCB, 0, 0)
    if not top:
        return at + 9
    exponent = 1023 if top > 0 else 1023 + 2048  # the sign is the bit above the exponent
    top = abs(top)
    while top >> 1 >= bottom:
        bottom <<= 1
        exponent += 1
    while top < bottom:
        top <<= 1
        exponent -= 1
    pack_into(">H", buffer, at + 1, exponent << 4)
    top -= bottom
    for bit in range(12, 64):
        top <<= 1
        if top >= bottom:
            top -= bottom
            buffer[at + 1 + (bit >> 3)] |= 128 >> (bit & 7)
    last = at + 8
    if top << 1 > bottom or (top << 1 == bottom and buffer[last] & 1):
        while buffer[last] == 255:
            buffer[last] = 0
            last -= 1
        buffer[last] += 1
    return at + 9


def put_time(buffer: bytearray, header_at: int, at: int, seconds: int, millis: int) -> None:
    """Epoch seconds as 32 bits and epoch milliseconds as 64, multiplied out in 16-bit pieces."""
    low = (seconds & 0xFFFF) + 0xE100  # 2020-01-01 is 0x5E0BE100
    high = (seconds >> 16) + 0x5E0B + (low >> 16)
    if not (66 <= high <= 0xFFFF and 0 <= millis < 1000):
        raise ValueError("seconds must fall between 1971 and 2106, and millis in 0..999")
    low &= 0xFFFF
    pack_into(">HH", buffer, header_at, high, low)
    low = low * 1000 + millis
    pack_into(">HIH", buffer, at, 0, high * 1000 + (low >> 16), low & 0xFFFF)
