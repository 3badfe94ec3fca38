"""AES on CPython, whose standard library has none."""

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes


class Aes:
    def __init__(self, key: bytes) -> None:
        self._aes = algorithms.AES(key)

    def chain(self, data: memoryview) -> None:
        """CBC in place, from an IV of zeros."""
        data[:] = Cipher(self._aes, modes.CBC(bytes(16))).encryptor().update(bytes(data))

    def crypt(self, counter: bytearray, data: memoryview) -> None:
        """CTR in place."""
        data[:] = Cipher(self._aes, modes.CTR(bytes(counter))).encryptor().update(bytes(data))
