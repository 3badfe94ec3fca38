"""SHA-256's constants and padding, around a module that compresses one block.

Its `compress` returns the steps that it has still to take, so a hash can pause inside a block.
"""

from binascii import unhexlify
from struct import pack

from ._runtime import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Iterator
    from typing import Any

    from ._sha256 import Bytes, Engine, Hmac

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


def _hashing(rounds: "Any", state: bytearray, before: int, data: "Bytes") -> "Iterator[int]":
    """Turns `state`, which has taken `before` bytes, into the digest of those and `data`."""
    whole = len(data) & ~63
    for at in range(0, whole, 64):
        yield from rounds.compress(state, data, at, _ROUNDS)
    last = bytes(data[whole:]) + b"\x80" + bytes((55 - len(data)) % 64)
    last += pack(">II", 0, 8 * (before + len(data)))
    for at in range(0, len(last), 64):
        yield from rounds.compress(state, last, at, _ROUNDS)


def engine(rounds: "Any") -> "Engine":
    def at_once(head: bytes, data: "Bytes") -> bytes:
        state = bytearray(_INITIAL)
        for _ in _hashing(rounds, state, 0, head + bytes(data) if head else data):
            pass
        return bytes(state)

    return at_once


def digesting(data: bytes) -> "Generator[int, None, bytes]":
    state = bytearray(_INITIAL)
    yield from _hashing(load("_sha256_bytecode"), state, 0, data)
    return bytes(state)


class SlowHmac:
    """Keeps the state after each padded key, which saves two blocks of every tag."""

    def __init__(self, inner: bytes, outer: bytes) -> None:
        self._rounds = load("_sha256_bytecode")
        self._pads = (inner, outer)
        self._states: list[bytearray] = []

    def tagging(self, data: "Bytes", hmac: "Hmac") -> "Iterator[int]":
        while len(self._states) < 2:
            state = bytearray(_INITIAL)
            yield from self._rounds.compress(state, self._pads[len(self._states)], 0, _ROUNDS)
            self._states.append(state)
        for start in self._states:
            state = bytearray(start)
            yield from _hashing(self._rounds, state, 64, data)
            data = state
        hmac.tag = bytes(data)
