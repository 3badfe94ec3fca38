"""SHA-256's compression function for a board with neither `hashlib.sha256` nor viper.

A word is kept as two 16-bit halves, high first, since a 32-bit integer would be allocated.
"""

from array import array

_w = array("H", bytes(256))  # the message schedule
_v = array("H", bytes(40))  # the words a to h, then the next a and e


def _rotate(high: int, low: int, count: int) -> int:
    """The low half of a word rotated right by less than 16. Swapped halves add 16."""
    if count < 3:  # shifting left by 14 or more would pass 2**30
        return low >> count | (high & 3) << 16 - count & 0xFFFF
    return low >> count | high << 16 - count & 0xFFFF


def _small0(high: int, low: int, carried: int) -> int:
    return _rotate(high, low, 7) ^ _rotate(low, high, 2) ^ _rotate(carried, low, 3)


def _small1(high: int, low: int, carried: int) -> int:
    return _rotate(low, high, 1) ^ _rotate(low, high, 3) ^ _rotate(carried, low, 10)


def _big0(high: int, low: int) -> int:
    return _rotate(high, low, 2) ^ _rotate(high, low, 13) ^ _rotate(low, high, 6)


def _big1(high: int, low: int) -> int:
    return _rotate(high, low, 6) ^ _rotate(high, low, 11) ^ _rotate(low, high, 9)


def compress(state: bytearray, data: bytes, at: int, rounds: bytes) -> None:
    w = _w
    v = _v
    for i in range(32):
        w[i] = data[at + 2 * i] << 8 | data[at + 2 * i + 1]
    for i in range(32, 128, 2):
        xh = w[i - 30]
        xl = w[i - 29]
        yh = w[i - 4]
        yl = w[i - 3]
        low = w[i - 31] + w[i - 13] + _small0(xh, xl, xh) + _small1(yh, yl, yh)
        w[i + 1] = low & 0xFFFF
        w[i] = (
            w[i - 32] + w[i - 14] + _small0(xl, xh, 0) + _small1(yl, yh, 0) + (low >> 16) & 0xFFFF
        )
    for i in range(16):
        v[i] = state[2 * i] << 8 | state[2 * i + 1]
    for i in range(0, 128, 2):
        carry_a = carry_e = 0
        for half in range(1, -1, -1):
            a = v[half]
            e = v[8 + half]
            g = v[12 + half]
            at = 2 * (i + half)
            first = v[14 + half] + _big1(v[9 - half], e) + (g ^ e & (v[10 + half] ^ g))
            first += (rounds[at] << 8 | rounds[at + 1]) + w[i + half]
            second = _big0(v[1 - half], a) + (a & v[2 + half] | v[4 + half] & (a | v[2 + half]))
            carry_a = first + second + (carry_a >> 16)
            carry_e = first + v[6 + half] + (carry_e >> 16)
            v[16 + half] = carry_a & 0xFFFF
            v[18 + half] = carry_e & 0xFFFF
        for at in range(15, 1, -1):
            v[at] = v[at - 2]
        v[0] = v[16]
        v[1] = v[17]
        v[8] = v[18]
        v[9] = v[19]
    total = 0
    for i in range(15, -1, -1):
        total = (state[2 * i] << 8 | state[2 * i + 1]) + v[i] + (0 if i & 1 else total >> 16)
        state[2 * i] = total >> 8 & 255
        state[2 * i + 1] = total & 255
