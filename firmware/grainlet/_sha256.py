"""SHA-256 and HMAC on the best engine that this board has.

An engine is a function `(head, data)` that returns the digest of `head`, which is empty or one
block, followed by `data`. The one in bytecode takes some milliseconds a block, so `poll` spreads
its work: see `_sha256_blocks`.
"""

from binascii import hexlify

from ._runtime import BRIEF, load, system, viper

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterable
    from typing import Any

    Bytes = bytes | bytearray | memoryview
    Engine = Callable[[bytes, Bytes], bytes]

# A name's position is its number in a frame's health.
ENGINES = ("", "hashlib", "hashlib-hardware", "viper", "bytecode", "rp2350")


def _hashlib(head: bytes, data: "Bytes") -> bytes:
    state = system.sha256(head)
    state.update(data)
    found: bytes = state.digest()
    return found


def choose(wanted: str = "auto") -> "tuple[str, Engine]":
    if wanted not in ("auto", "hashlib", "viper", "bytecode"):
        raise ValueError("sha256 must be auto, hashlib, viper or bytecode")
    if wanted == "auto" and system.SHA256_BLOCK:
        block = viper("_sha256_rp2350")
        if block and block.works():
            return "rp2350", block.engine
    if wanted in ("auto", "hashlib") and system.sha256:
        return ENGINES[2 if system.SHA256_IN_HARDWARE else 1], _hashlib
    rounds = None if wanted == "bytecode" else viper("_sha256_viper")
    name = "viper" if rounds else "bytecode"
    if wanted not in ("auto", name):
        raise ValueError("this board has no " + wanted + " SHA-256")
    return name, load("_sha256_blocks").engine(rounds or load("_sha256_bytecode"))


_engine_name, _engine = choose()


def use_engine(wanted: str) -> None:
    global _engine_name, _engine
    _engine_name, _engine = choose(wanted)


def engine_name() -> str:
    return _engine_name


def digest(data: "Bytes") -> bytes:
    return _engine(b"", data)


def digesting(data: bytes) -> "Generator[int, None, bytes]":
    """`digest`, in steps."""
    yield BRIEF
    if _engine_name == "bytecode":
        found: bytes = yield from load("_sha256_blocks").digesting(data)
        return found
    return digest(data)


def address(grain: bytes | bytearray, length: int | None = None) -> str:
    """Return a grain's address.

    With `length`, the grain is the first so many bytes of the buffer.
    """
    if length is not None and not 0 <= length <= len(grain):
        raise ValueError("length is beyond the buffer")
    return hexlify(digest(grain if length is None else memoryview(grain)[:length])).decode()


class Hmac:
    """HMAC-SHA256 under one key of at most 64 bytes."""

    def __init__(self, key: bytes) -> None:
        padded = int.from_bytes(key + bytes(64 - len(key)), "big")
        every_byte = int.from_bytes(b"\x01" * 64, "big")
        self._inner = (padded ^ 0x36 * every_byte).to_bytes(64, "big")
        self._outer = (padded ^ 0x5C * every_byte).to_bytes(64, "big")
        self._slow: Any = None
        if _engine_name == "bytecode":
            self._slow = load("_sha256_blocks").SlowHmac(self._inner, self._outer)
        self.tag = b""

    def tagging(self, data: "Bytes") -> "Iterable[int]":
        """Sets `tag`, once the steps that it returns have been taken. Mostly there are none."""
        if self._slow:
            steps: Iterable[int] = self._slow.tagging(data, self)
            return steps
        self.tag = _engine(self._outer, _engine(self._inner, data))
        return ()


def derive(key: bytes, label: bytes) -> bytes:
    hmac = Hmac(key)
    for _ in hmac.tagging(label):
        pass
    return hmac.tag
