"""SHA-256's constants and padding, around a module that compresses one block."""

from binascii import unhexlify
from struct import pack_into

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# FIPS 180-4: the initial state, then the round constants.
_INITIAL = unhexlify("6a09e667bb67ae853c6ef372a54ff53a510e527f9b05688c1f83d9ab5be0cd19")
_ROUNDS = unhexlify(
    "428a2f9871374491b5c0fbcfe9b5dba53956c25b59f111f1923f82a4ab1c5ed5"
    "d807aa9812835b01243185be550c7dc372be5d7480deb1fe9bdc06a7c19bf174"
    "e49b69c1efbe47860fc19dc6240ca1cc2de92c6f4a7484aa5cb0a9dc76f988da"
    "983e5152a831c66db00327c8bf597fc7c6e00bf3d5a7914706ca635114292967"
    "27b70a852e1b21384d2c6dfc53380d13650a7354766a0abb81c2c92e92722c85"
    "a2bfe8a1a81a664bc24b8b70c76c51a3d192e819d6990624f40e3585106aa070"
    "19a4c1161e376c082748774c34b0bcb5391c0cb34ed8aa4a5b9cca4f682e6ff3"
    "748f82ee78a5636f84c878148cc7020890befffaa4506cebbef9a3f7c67178f2"
)


class Blocks:
    def __init__(self, rounds: "Any") -> None:
        self._compress = rounds.compress
        self._state = bytearray(32)
        self._last = bytearray(64)

    def hash_into(self, out: bytearray, head: bytes, data: bytes | bytearray, length: int) -> None:
        """An engine that allocates nothing. `out` may be the same buffer as `data`."""
        compress = self._compress
        state = self._state
        last = self._last
        pack_into("32s", state, 0, _INITIAL)
        if head:
            compress(state, head, 0, _ROUNDS)
        whole = length & ~63
        for at in range(0, whole, 64):
            compress(state, data, at, _ROUNDS)
        pack_into("64s", last, 0, b"")
        for at in range(whole, length):
            last[at - whole] = data[at]
        last[length - whole] = 0x80
        if length - whole > 55:
            compress(state, last, 0, _ROUNDS)
            pack_into("64s", last, 0, b"")
        pack_into(">I", last, 60, (len(head) + length) * 8)
        compress(state, last, 0, _ROUNDS)
        pack_into("32s", out, 0, state)
