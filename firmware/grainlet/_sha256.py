"""SHA-256 and HMAC on the best engine that this board has.

An engine is a function `(out, head, data, length)` that leaves in `out` the digest of `head`,
which is empty or one block, followed by the first `length` bytes of `data`.
"""

from binascii import hexlify
from struct import pack_into

from ._runtime import load, system, viper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Engine = Callable[[bytearray, bytes, bytes | bytearray, int], None]

# A name's position is its number in a frame's health.
ENGINES = ("", "hashlib", "hashlib-hardware", "viper", "bytecode", "rp2350")


def _hashlib(out: bytearray, head: bytes, data: bytes | bytearray, length: int) -> None:
    state = system.sha256()
    state.update(head)
    state.update(data if length == len(data) else memoryview(data)[:length])
    pack_into("32s", out, 0, state.digest())


def choose(wanted: str = "auto") -> "tuple[str, Engine]":
    if wanted not in ("auto", "hashlib", "viper", "bytecode"):
        raise ValueError("sha256 must be auto, hashlib, viper or bytecode")
    if wanted == "auto" and system.SHA256_BLOCK:
        block = viper("_sha256_rp2350")
        if block and block.works():
            return "rp2350", block.hash_into
    if wanted in ("auto", "hashlib") and system.sha256:
        return ENGINES[2 if system.SHA256_IN_HARDWARE else 1], _hashlib
    rounds = None if wanted == "bytecode" else viper("_sha256_viper")
    name = "viper" if rounds else "bytecode"
    if wanted not in ("auto", name):
        raise ValueError("this board has no " + wanted + " SHA-256")
    return name, load("_sha256_blocks").Blocks(rounds or load("_sha256_bytecode")).hash_into


_name, hash_into = choose()


def use_engine(wanted: str) -> None:
    global _name, hash_into
    _name, hash_into = choose(wanted)


def engine_name() -> str:
    return _name


def digest(data: bytes | bytearray, length: int | None = None) -> bytes:
    if length is None:
        length = len(data)
    elif not 0 <= length <= len(data):
        raise ValueError("length is beyond the buffer")
    out = bytearray(32)
    hash_into(out, b"", data, length)
    return bytes(out)


def address(grain: bytes | bytearray, length: int | None = None) -> str:
    """The content address of a grain, or of the first `length` bytes of a buffer."""
    return hexlify(digest(grain, length)).decode()


class Hmac:
    """HMAC-SHA256 under one key."""

    def __init__(self, key: bytes) -> None:
        if len(key) > 64:
            key = digest(key)
        key += bytes(64 - len(key))
        self._inner = bytes(byte ^ 0x36 for byte in key)
        self._outer = bytes(byte ^ 0x5C for byte in key)
        self._tag = bytearray(32)

    def tag(self, data: bytes | bytearray, length: int) -> bytearray:
        """The tag, in a buffer that the next call overwrites."""
        hash_into(self._tag, self._inner, data, length)
        hash_into(self._tag, self._outer, self._tag, 32)
        return self._tag


def derive(key: bytes, label: bytes) -> bytes:
    return bytes(Hmac(key).tag(label, len(label)))


def differs(tag: bytes | bytearray, data: bytes | bytearray, at: int, length: int) -> int:
    """Compare in constant time."""
    difference = 0
    for index in range(length):
        difference |= tag[index] ^ data[at + index]
    return difference
