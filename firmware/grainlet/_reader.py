"""A streaming reader for any lightweight grain."""

from io import BytesIO
from struct import unpack

from ._pack import MAX_GRAIN, put_integer, put_text_length
from ._runtime import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_MAX_DEPTH = const(8)


def _corrupt(reason: str) -> ValueError:
    return ValueError("ERR_CORRUPT: " + reason)


class Reader:
    """Reads one grain from a buffer or a stream. Iterating gives its keys and values.

    The keys are the short ones. It reads no byte beyond the grain. A grain that is not canonical or
    not lightweight raises ValueError, starting with the specification's code.
    """

    def __init__(self, source: "Any") -> None:
        self._source = source if hasattr(source, "read") else BytesIO(bytes(source))
        self._scratch = bytearray(9)
        self.length = 0
        try:
            header = self._take(10)
        except ValueError:
            raise ValueError("ERR_TOO_SHORT: a grain has at least 10 bytes")
        version, self.flags, self.type_byte, self.namespace_hash, self.seconds, self._marker = (
            unpack(">BBBHIB", header)
        )
        if version != 1:
            raise ValueError("ERR_VERSION: unsupported format version " + str(version))
        if self.flags & 0x27:
            raise _corrupt("signed, encrypted, compressed or CBOR: not a lightweight grain")
        if self._marker >> 4 != 8 and self._marker != 0xDE:
            raise ValueError("ERR_NOT_MAP: the payload is not a map")

    def __iter__(self) -> "Iterator[tuple[str, Any]]":
        return self._entries(self._count(self._marker), 1)

    def _take(self, count: int) -> bytes:
        self.length += count
        if self.length > MAX_GRAIN:
            raise _corrupt("longer than 512 bytes")
        data = b""
        while len(data) < count:
            more = self._source.read(count - len(data))
            if not more:
                raise _corrupt("the grain is cut short")
            data += more
        return data

    def _count(self, marker: int) -> int:
        if marker < 0xA0:
            return marker & 15
        count: int = unpack(">H", self._take(2))[0]
        if count < 16:
            raise _corrupt("a count is not in its shortest form")
        return count

    def _entries(self, count: int, depth: int) -> "Iterator[tuple[str, Any]]":
        previous = None
        for _ in range(count):
            key = self._value(depth)
            if not isinstance(key, str) or (previous is not None and key.encode() <= previous):
                raise _corrupt("keys must be strings, sorted and unique")
            previous = key.encode()
            value = self._value(depth)
            if value is None:
                raise _corrupt("a map holds a null")
            yield key, value

    def _value(self, depth: int) -> "Any":
        marker = self._take(1)[0]
        if marker < 0x80 or marker >= 0xE0:
            return marker if marker < 0x80 else marker - 256
        if marker < 0xA0 or marker in (0xDC, 0xDE):
            if depth == _MAX_DEPTH:
                raise _corrupt("deeper than 8 levels")
            count = self._count(marker)
            if marker < 0x90 or marker == 0xDE:
                return dict(self._entries(count, depth + 1))
            return [self._value(depth + 1) for _ in range(count)]
        if marker < 0xC0 or marker in (0xD9, 0xDA):
            return self._text(marker)
        if marker in (0xC0, 0xC2, 0xC3):
            return None if marker == 0xC0 else marker == 0xC3
        if marker in (0xC4, 0xC5):
            length = int.from_bytes(self._take(marker - 0xC3), "big")
            if marker == 0xC5 and length < 256:
                raise _corrupt("a length is not in its shortest form")
            return self._take(length)
        if marker == 0xCB:
            data = self._take(8)
            if data[0] & 0x7F == 0x7F and data[1] >= 0xF0:
                raise ValueError("ERR_FLOAT_INVALID: NaN or infinity")
            return unpack(">d", data)[0]
        if 0xCC <= marker <= 0xD3:
            value = unpack(">" + "BHIQbhiq"[marker - 0xCC], self._take(1 << (marker & 3)))[0]
            put_integer(self._scratch, 0, value)
            if self._scratch[0] != marker:
                raise _corrupt("an integer is not in its shortest form")
            return value
        raise _corrupt("an item that canonical grains never hold")

    def _text(self, marker: int) -> str:
        length = marker & 31 if marker < 0xC0 else int.from_bytes(self._take(marker - 0xD8), "big")
        put_text_length(self._scratch, 0, length)
        data = self._take(length)
        if self._scratch[0] != marker or data.startswith(b"\xef\xbb\xbf"):
            raise _corrupt("a string is not canonical")
        try:
            return data.decode()
        except UnicodeError:
            raise _corrupt("a string is not UTF-8")
