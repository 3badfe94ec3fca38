"""SHA-256's compression function in viper, for 32-bit and 64-bit words alike."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._viper import micropython, ptr8, ptr32, uint

_words = bytearray(4 * 72)  # the message schedule, then the state


@micropython.viper
def compress(state: ptr8, data: ptr8, at: int, rounds: ptr8) -> object:
    w = ptr32(_words)
    mask = uint(0xFFFF) << 16 | uint(0xFFFF)  # a larger literal would be a heap object
    for i in range(16):
        w[i] = data[at] << 24 | data[at + 1] << 16 | data[at + 2] << 8 | data[at + 3]
        at += 4
    for i in range(16, 64):
        x = uint(w[i - 15]) & mask
        y = uint(w[i - 2]) & mask
        x = (x >> 7 | x << 25) ^ (x >> 18 | x << 14) ^ x >> 3
        y = (y >> 17 | y << 15) ^ (y >> 19 | y << 13) ^ y >> 10
        w[i] = w[i - 16] + int(x) + w[i - 7] + int(y)
    for i in range(8):
        at = 4 * i
        w[64 + i] = state[at] << 24 | state[at + 1] << 16 | state[at + 2] << 8 | state[at + 3]
    a = uint(w[64]) & mask
    b = uint(w[65])
    c = uint(w[66])
    d = uint(w[67])
    e = uint(w[68]) & mask
    f = uint(w[69])
    g = uint(w[70])
    h = uint(w[71])
    for i in range(64):
        at = 4 * i
        x = uint(rounds[at] << 24 | rounds[at + 1] << 16 | rounds[at + 2] << 8 | rounds[at + 3])
        x += h + uint(w[i]) + (g ^ e & (f ^ g))
        x += (e >> 6 | e << 26) ^ (e >> 11 | e << 21) ^ (e >> 25 | e << 7)
        y = (a >> 2 | a << 30) ^ (a >> 13 | a << 19) ^ (a >> 22 | a << 10)
        y += a & b | c & (a | b)
        h = g
        g = f
        f = e
        e = d + x & mask
        d = c
        c = b
        b = a
        a = x + y & mask
    w[0] = a
    w[1] = b
    w[2] = c
    w[3] = d
    w[4] = e
    w[5] = f
    w[6] = g
    w[7] = h
    for i in range(8):
        total = w[i] + w[64 + i]
        at = 4 * i
        state[at] = total >> 24
        state[at + 1] = total >> 16
        state[at + 2] = total >> 8
        state[at + 3] = total
    return ()  # no steps are left
