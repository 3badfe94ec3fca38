"""A streaming writer for any lightweight grain."""

from struct import pack_into

from ._pack import MAX_GRAIN, put_integer, put_text_length
from ._runtime import const, system
from ._sha256 import digest
from ._wide import MILLIS_AT, SECONDS_AT, put_ratio, put_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAX_DEPTH = const(8)
_BUFFER_TEXT = not hasattr(str, "casefold")  # on a board, a str is readable as its UTF-8 bytes


class Writer:
    """Writes any small grain into a buffer or a stream, allocating nothing.

    Keys are the specification's short ones, as bytes, in sorted order. Anything that would not be
    canonical, or would pass 512 bytes or 8 levels, raises ValueError.
    """

    def __init__(self, target: "Any", namespace: str = "shared") -> None:
        self._target = target
        self._stream = hasattr(target, "write")
        self._limit = MAX_GRAIN if self._stream else min(MAX_GRAIN, len(target))
        self._space = digest(system.utf8(namespace))[:2]
        self._item = bytearray(9)
        self._time = bytearray(b"\xcf" + bytes(8))
        self._text = bytearray(MAX_GRAIN)
        self._byte = bytearray(1)
        self._left = [0] * (_MAX_DEPTH + 1)  # items still due at each level; a key counts as one
        self._keys: list[bytes | None] = [None] * (_MAX_DEPTH + 1)  # None in an array
        self._depth = self._length = 0

    def begin(self, type_byte: int, fields: int, seconds: int, millis: int = 0) -> None:
        """Start a grain.

        It has `fields` entries. `seconds` counts from 2020-01-01 UTC.
        """
        put_time(self._text, seconds, millis)
        self._put_header(type_byte)
        self.map(fields)

    def _put_header(self, type_byte: int) -> None:
        text = self._text
        pack_into(">HB", text, 0, 0x0100, type_byte)  # the version, and no flags
        pack_into("2s", text, 3, self._space)
        for index in range(6):
            self._time[3 + index] = text[MILLIS_AT + index]
        self._depth = self._length = 0
        self._left[0] = 1
        self._put(text, SECONDS_AT + 4)

    def key(self, key: bytes) -> None:
        """Write a key."""
        self._close_finished()
        previous = self._keys[self._depth]
        if previous is None or self._left[self._depth] & 1:
            raise ValueError("a value is due here, not a key")
        if key <= previous:
            raise ValueError("keys must come in sorted order, each once")
        self._keys[self._depth] = key
        self._left[self._depth] -= 1
        self._put_text(key, len(key))

    def text(self, text: "Any") -> None:
        """Write a string.

        Give a `str` or UTF-8 bytes. A board cannot normalise it to NFC.
        """
        self._value()
        if isinstance(text, str) and not _BUFFER_TEXT:
            text = system.utf8(text)
        if isinstance(text, str):
            pack_into("512s", self._text, 0, text)
            self._put_text(self._text, self._measure(len(text)))
        else:
            self._put_text(text, len(text))

    def _measure(self, characters: int) -> int:
        """How many bytes so many characters take, at the start of the scratch text."""
        length = 0
        for _ in range(characters):
            lead = self._text[length] if length < MAX_GRAIN else 0
            length += 1 if lead < 0xC0 else 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
        return length

    def integer(self, value: int) -> None:
        """Write an integer."""
        if not -0x8000 <= value >> 16 >> 16 >> 16 <= 0xFFFF:
            raise ValueError("an integer has at most 64 bits")
        self._value()
        self._put(self._item, put_integer(self._item, 0, value))

    def real(self, scaled: int, decimals: int = 0) -> None:
        """Write the float `scaled / 10**decimals`.

        It is exact on boards with single precision too.
        """
        self._value()
        put_ratio(self._item, scaled, 10**decimals)
        self._put(self._item, 9)

    def boolean(self, value: bool) -> None:
        """Write a boolean."""
        self._value()
        self._item[0] = 0xC3 if value else 0xC2
        self._put(self._item, 1)

    def created_at(self) -> None:
        """Write the time given to `begin`."""
        self._value()
        self._put(self._time, 9)

    def map(self, entries: int) -> None:
        """Start a map."""
        self._open(entries, b"")

    def array(self, items: int) -> None:
        """Start an array."""
        self._open(items, None)

    def end(self) -> int:
        """Finish the grain, and return its length."""
        self._close_finished()
        if self._depth:
            raise ValueError("the grain has fewer items than were announced")
        return self._length

    def _open(self, count: int, key: bytes | None) -> None:
        self._value()
        if self._depth == _MAX_DEPTH or not 0 <= count < MAX_GRAIN:
            raise ValueError("a lightweight grain has at most 8 levels and 512 bytes")
        if count < 16:
            self._item[0] = (0x90 if key is None else 0x80) | count
        else:
            pack_into(">BH", self._item, 0, 0xDC if key is None else 0xDE, count)
        self._put(self._item, 1 if count < 16 else 3)
        self._depth += 1
        self._left[self._depth] = count if key is None else 2 * count
        self._keys[self._depth] = key

    def _close_finished(self) -> None:
        while self._depth and not self._left[self._depth]:
            self._depth -= 1

    def _value(self) -> None:
        self._close_finished()
        left = self._left[self._depth]
        if not left:
            raise ValueError("the grain has more items than were announced")
        if self._keys[self._depth] is not None and not left & 1:
            raise ValueError("a key is due here, not a value")
        self._left[self._depth] = left - 1

    def _put_text(self, text: bytes | bytearray, length: int) -> None:
        if length > 2 and text[0] == 0xEF and text[1] == 0xBB and text[2] == 0xBF:
            raise ValueError("a string may not start with a byte-order mark")
        size = length if length < MAX_GRAIN else MAX_GRAIN
        self._put(self._item, put_text_length(self._item, 0, size))
        self._put(text, length)

    def _put(self, data: bytes | bytearray, length: int) -> None:
        at = self._length
        if at + length > self._limit:
            raise ValueError("the grain is longer than 512 bytes, or than its buffer")
        for index in range(length):
            if self._stream:  # only some streams take a length, and a slice allocates
                self._byte[0] = data[index]
                if self._target.write(self._byte) != 1:
                    raise OSError("the stream did not take the grain")
            else:
                self._target[at + index] = data[index]
        self._length = at + length
