"""Datagrams on a serial line, and the text that a board prints between them."""

import re
import zlib

from cobs import cobs

_MAX_PACKET = 8192
# What would act on a REPL or a terminal, and the escape itself.
_SPECIAL = re.compile(rb"[\x01-\x06\x0a\x0d\x11\x13\x7d]")
_TEXT = re.compile(r"(?:[^\x00-\x1f\x7f-\x9f\ufffd]|[\t\r\n\x1b\x07\x04\x08])*")
_TITLE = re.compile(r"\x1b\]0;[^\x1b]*\x1b\\")  # CircuitPython keeps setting a terminal's


def encode(datagram: bytes) -> bytes:
    body = cobs.encode(datagram + zlib.crc32(datagram).to_bytes(4, "big"))
    return b"\x00" + _SPECIAL.sub(lambda m: bytes((0x7D, m[0][0] ^ 0x20)), body) + b"\x00"


class Decoder:
    """Sorts a board's bytes into datagrams (bytes), printed lines (str) and noise (None)."""

    def __init__(self) -> None:
        self._held = b""

    @property
    def held(self) -> int:
        """How many bytes wait for the end of their packet."""
        return len(self._held)

    def feed(self, data: bytes) -> list[bytes | str | None]:
        *chunks, self._held = (self._held + data).split(b"\x00")
        if len(self._held) > _MAX_PACKET:
            chunks.append(self._held)
            self._held = b""
        return [item for chunk in chunks if chunk for item in _classify(chunk)]

    def pause(self) -> list[bytes | str | None]:
        """The line has gone quiet: a traceback has no packet after it to end it."""
        if len(self._held) > 3 and self._held.endswith((b"\n", b">>> ")) and _lines(self._held):
            return self.feed(b"\x00")
        return []


def _classify(chunk: bytes) -> list[bytes | str | None]:
    try:
        data: bytes = cobs.decode(chunk)
        if len(data) >= 4 and zlib.crc32(data[:-4]).to_bytes(4, "big") == data[-4:]:
            return [data[:-4]]
    except cobs.DecodeError:
        pass
    lines = _lines(chunk)
    return [None] if lines is None else [*lines]


def _lines(chunk: bytes) -> list[str] | None:
    text = chunk.decode(errors="replace")
    if not _TEXT.fullmatch(text):
        return None
    printable = (
        "".join(filter(str.isprintable, line)) for line in _TITLE.sub("", text).split("\n")
    )
    return [line[:500] for line in printable if line.strip()]
