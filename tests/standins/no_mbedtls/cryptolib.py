"""AES-128 in one direction (FIPS 197)."""


def _double(byte):
    return (byte << 1 ^ (0x1B if byte & 0x80 else 0)) & 255


def _substitution():
    powers = bytearray(255)
    powers[0] = 1
    for index in range(1, 255):
        powers[index] = powers[index - 1] ^ _double(powers[index - 1])
    table = bytearray(b"\x63" * 256)
    for index in range(255):
        inverse = powers[-index]
        spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4
        table[powers[index]] = (spread ^ spread >> 8 ^ 0x63) & 255
    return table


_BOX = _substitution()


class aes:
    def __init__(self, key, mode, iv=None):
        assert len(key) == 16 and mode == (2 if iv else 1)  # ECB or CBC
        self._chain = iv and bytearray(iv)  # it goes on from one call to the next
        self._keys = keys = bytearray(key) + bytes(160)
        constant = 1
        for at in range(16, 176):
            before = keys[at - 4]
            if at % 16 < 4:
                before = _BOX[keys[at - at % 4 - 4 + (at + 1) % 4]]
            if at % 16 == 0:
                before ^= constant
                constant = _double(constant)
            keys[at] = keys[at - 16] ^ before
        self._shifted = bytearray(16)

    def encrypt(self, data, out):
        assert len(data) % 16 == 0 and len(out) >= len(data)
        block = self._chain or bytearray(16)
        for start in range(0, len(data), 16):
            for at in range(16):
                block[at] = data[start + at] ^ (block[at] if self._chain else 0)
            self._encrypt_block(block, block)
            out[start : start + 16] = block

    def _encrypt_block(self, block, out):
        keys = self._keys
        shifted = self._shifted
        for at in range(16):
            out[at] = block[at] ^ keys[at]
        for start in range(16, 176, 16):
            for at in range(16):
                shifted[at] = _BOX[out[5 * at & 15]]
            for at in range(16):
                byte = shifted[at]
                if start < 160:
                    top = at & 12
                    byte ^= _double(byte ^ shifted[top | at + 1 & 3])
                    byte ^= shifted[top] ^ shifted[top + 1] ^ shifted[top + 2] ^ shifted[top + 3]
                out[at] = byte ^ keys[start + at]
