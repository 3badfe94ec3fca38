"""What a serial link does for each byte, in viper. `_bytes` does the same, and says what."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any as object  # viper knows only its own type names

    from ._viper import micropython, ptr8, ptr32


@micropython.viper
def stuff(buffer: ptr8, to: int, at: int, end: int) -> int:
    buffer[to] = 0
    code = to + 1
    to += 2
    while at < end:
        byte = buffer[at]
        at += 1
        if byte:
            buffer[to] = byte
            to += 1
        if not byte or to - code == 255:
            buffer[code] = to - code
            code = to
            to += 1
    buffer[code] = to - code
    buffer[to] = 0
    return to + 1


@micropython.viper
def unstuff(buffer: ptr8, end: int) -> int:
    length = left = flip = zero_due = 0
    for at in range(0 if buffer[0] else 1, end):
        byte = buffer[at] ^ flip
        flip = 0x20 if byte == 0x7D and not flip else 0
        if flip:
            continue
        if left > 0:
            left -= 1
            buffer[length] = byte
            length += 1
        else:
            buffer[length] = 0
            length += zero_due
            left = byte - 1
            zero_due = 1 if byte < 255 else 0
    return length


@micropython.viper
def counter_mode(encrypt: object, stream: object, counter: ptr32, data: object) -> object:
    """By words, as far as they go. The data must start at a word's boundary."""
    out = ptr32(data)
    key = ptr32(stream)
    length = int(len(data))
    for at in range((length + 3) >> 2):
        if not at & 15:
            for index in range(16):
                key[index] = counter[index & 3]
            for index in range(4):
                ptr8(stream)[16 * index + 15] = (at >> 2) + index
            encrypt(stream, stream)
        if at < length >> 2:
            out[at] ^= key[at & 15]
    for at in range(length & ~3, length):
        ptr8(data)[at] ^= ptr8(stream)[at & 63]
    return None


@micropython.viper
def xor_block(data: ptr8, block: ptr8) -> object:
    for at in range(16):
        data[at] ^= block[at]
    return None
