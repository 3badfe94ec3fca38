"""AES on MicroPython, whose `cryptolib` has ECB and CBC on every port, and CTR on few."""

import cryptolib

from .._runtime import const, quickest

_ECB = const(1)
_CBC = const(2)

_blocks = quickest("_bytes")


class Aes:
    def __init__(self, key: bytes) -> None:
        self._ecb = cryptolib.aes(key, _ECB).encrypt
        self._cbc = cryptolib.aes(key, _CBC, bytes(16)).encrypt
        self._last = bytearray(16)
        self._stream = bytearray(64)

    def chain(self, data: memoryview) -> None:
        """CBC in place, from an IV of zeros."""
        # The IV cannot be set again, but one more block tells what it is, and it can be cancelled.
        self._cbc(self._last, self._last)
        _blocks.xor_block(data, self._last)
        self._cbc(data, data)

    def crypt(self, counter: bytearray, data: memoryview) -> None:
        """CTR in place, for less than 4 KB."""
        _blocks.counter_mode(self._ecb, self._stream, counter, data)
