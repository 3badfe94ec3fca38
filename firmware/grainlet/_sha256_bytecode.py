"""SHA-256's compression function for a board with neither `hashlib.sha256` nor viper.

A word is kept as two 16-bit halves, high and low, since a 32-bit integer would be allocated.
Rotating by 16 swaps them. The rotations are written out, as calls would take five times as long.
"""

from struct import pack_into, unpack_from

from ._runtime import BRIEF

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


def compress(state: bytearray, data: bytes, at: int, rounds: bytes) -> "Iterator[int]":
    w = list(unpack_from(">32H", data, at)) + [0] * 96
    for i in range(32, 128, 2):
        xh = w[i - 30]
        xl = w[i - 29]
        low = (xl >> 7 ^ xh >> 2 ^ xl >> 3 ^ xh << 9 ^ xl << 14 ^ xh << 13) & 0xFFFF
        high = xh >> 7 ^ xl >> 2 ^ xh >> 3 ^ (xl << 9 ^ xh << 14) & 0xFFFF
        xh = w[i - 4]
        xl = w[i - 3]
        low += (xh >> 1 ^ xh >> 3 ^ xl >> 10 ^ (xl & 1) << 15 ^ xl << 13 ^ xh << 6) & 0xFFFF
        high += xl >> 1 ^ xl >> 3 ^ xh >> 10 ^ ((xh & 1) << 15 ^ xh << 13) & 0xFFFF
        low += w[i - 31] + w[i - 13]
        w[i] = high + w[i - 32] + w[i - 14] + (low >> 16) & 0xFFFF
        w[i + 1] = low & 0xFFFF
        if i & 30 == 30:
            yield BRIEF
    before = unpack_from(">16H", state)
    ah, al, bh, bl, ch, cl, dh, dl, eh, el, fh, fl, gh, gl, hh, hl = before
    for first in range(0, 128, 16):
        k = unpack_from(">16H", rounds, 2 * first)
        for i in range(0, 16, 2):
            low = (el >> 6 ^ el >> 11 ^ eh >> 9 ^ eh << 10 ^ eh << 5 ^ el << 7) & 0xFFFF
            low += hl + (gl ^ el & (fl ^ gl)) + k[i + 1] + w[first + i + 1]
            high = (eh >> 6 ^ eh >> 11 ^ el >> 9 ^ el << 10 ^ el << 5 ^ eh << 7) & 0xFFFF
            high += hh + (gh ^ eh & (fh ^ gh)) + k[i] + w[first + i]
            hh, hl = gh, gl
            gh, gl = fh, fl
            fh, fl = eh, el
            el = dl + low
            eh = dh + high + (el >> 16) & 0xFFFF
            el &= 0xFFFF
            low += (al >> 2 ^ al >> 13 ^ ah >> 6 ^ ah << 14 ^ ah << 3 ^ al << 10) & 0xFFFF
            low += al & bl | cl & (al | bl)
            high += (ah >> 2 ^ ah >> 13 ^ al >> 6 ^ al << 14 ^ al << 3 ^ ah << 10) & 0xFFFF
            high += ah & bh | ch & (ah | bh)
            dh, dl = ch, cl
            ch, cl = bh, bl
            bh, bl = ah, al
            ah = high + (low >> 16) & 0xFFFF
            al = low & 0xFFFF
        yield BRIEF
    after = (ah, al, bh, bl, ch, cl, dh, dl, eh, el, fh, fl, gh, gl, hh, hl)
    for i in range(0, 16, 2):
        low = before[i + 1] + after[i + 1]
        high = before[i] + after[i] + (low >> 16)
        pack_into(">HH", state, 2 * i, high & 0xFFFF, low & 0xFFFF)
