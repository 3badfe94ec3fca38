"""What a serial link does for each byte, in bytecode. `_bytes_viper` does the same, faster."""

from ._runtime import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_ESCAPE = const(0x7D)


def stuff(buffer: bytearray, to: int, at: int, end: int) -> int:
    """Write `buffer[at:end]` as a packet at `to`, which is far enough before. Returns its end."""
    view = memoryview(buffer)
    buffer[to] = 0
    to += 1
    while at <= end:
        stop = min(end, at + 254)
        zero = buffer.find(b"\x00", at, stop)
        count = (zero if zero >= 0 else stop) - at
        view[to + 1 : to + 1 + count] = view[at : at + count]
        buffer[to] = count + 1
        to += count + 1
        at += count + (count < 254)
    buffer[to] = 0
    return to + 1


def unstuff(buffer: memoryview, end: int) -> int:
    """Undo the escapes and the COBS of `buffer[:end]`, in place. Returns the length.

    It may begin with the zero that came before the packet.
    """
    length = left = flip = 0
    zero_due = False
    for at in range(0 if buffer[0] else 1, end):
        byte = buffer[at] ^ flip
        flip = 0x20 if byte == _ESCAPE and not flip else 0
        if flip:
            continue
        if left > 0:
            left -= 1
            buffer[length] = byte
            length += 1
        else:
            if zero_due:
                buffer[length] = 0
                length += 1
            left = byte - 1
            zero_due = byte < 255
    return length


def counter_mode(
    encrypt: "Callable[[bytearray, bytearray], object]",
    stream: bytearray,
    counter: bytearray,
    data: memoryview,
) -> None:
    """AES-CTR in place, from a cipher with only ECB. The counter's last byte starts at 0."""
    for at in range(len(data)):
        if not at & 63:
            for block in range(4):
                stream[16 * block : 16 * block + 16] = counter
                stream[16 * block + 15] = (at >> 4) + block
            encrypt(stream, stream)
        data[at] ^= stream[at & 63]


def xor_block(data: memoryview, block: bytearray) -> None:
    for at in range(16):
        data[at] ^= block[at]
