"""Canonical MessagePack items, written in place. The caller makes sure of the room.

Each `put_` function returns the next offset, and allocates nothing for an integer below 2**30.
"""

from struct import pack_into

from ._runtime import const, system

MAX_GRAIN = const(512)


def put_integer(buffer: bytearray | memoryview, at: int, value: int) -> int:
    if -32 <= value < 128:
        buffer[at] = value & 255
        return at + 1
    if value > 0:
        if value < 256:
            pack_into(">BB", buffer, at, 0xCC, value)
            return at + 2
        if value < 65536:
            pack_into(">BH", buffer, at, 0xCD, value)
            return at + 3
        if not value >> 16 >> 16:
            pack_into(">BI", buffer, at, 0xCE, value)
            return at + 5
        pack_into(">BQ", buffer, at, 0xCF, value)
    elif value >= -128:
        pack_into(">Bb", buffer, at, 0xD0, value)
        return at + 2
    elif value >= -32768:
        pack_into(">Bh", buffer, at, 0xD1, value)
        return at + 3
    elif value >> 16 >= -32768:
        pack_into(">Bi", buffer, at, 0xD2, value)
        return at + 5
    else:
        pack_into(">Bq", buffer, at, 0xD3, value)
    return at + 9


def put_text_length(buffer: bytearray, at: int, length: int) -> int:
    if length < 32:
        buffer[at] = 0xA0 | length
        return at + 1
    if length < 256:
        pack_into(">BB", buffer, at, 0xD9, length)
        return at + 2
    pack_into(">BH", buffer, at, 0xDA, length)
    return at + 3


def checked_text(what: str, value: object) -> bytes:
    if not isinstance(value, str) or not value or value[0] == "\ufeff":
        raise ValueError(what + " must be text that is not empty and has no byte-order mark")
    data = system.utf8(value)
    if len(data) > MAX_GRAIN:
        raise ValueError(what + " is too long for a grain of 512 bytes")
    return data


def packed(text: bytes) -> bytes:
    length = bytearray(3)
    return bytes(length[: put_text_length(length, 0, len(text))]) + text


def decimal_text(scaled: int, decimals: int) -> bytes:
    digits = str(abs(scaled))
    if decimals:
        digits = "0" * (decimals + 1 - len(digits)) + digits
        digits = digits[:-decimals] + "." + digits[-decimals:]
    return (("-" if scaled < 0 else "") + digits).encode()
