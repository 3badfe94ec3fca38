"""AES on CircuitPython."""

try:
    import aesio
except ImportError:
    raise ValueError("this CircuitPython has no aesio, which a serial link needs: use Wi-Fi")


class Aes:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._cbc = aesio.AES(key, aesio.MODE_CBC, bytes(16))
        self._ctr = aesio.AES(key, aesio.MODE_CTR, bytes(16))

    def chain(self, data: memoryview) -> None:
        """CBC in place, from an IV of zeros."""
        self._cbc.rekey(self._key, bytes(16))
        self._cbc.encrypt_into(data, data)

    def crypt(self, counter: bytearray, data: memoryview) -> None:
        """CTR in place."""
        self._ctr.rekey(self._key, counter)
        self._ctr.encrypt_into(data, data)
