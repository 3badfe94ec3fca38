"""A file that a person or a logger wrote, as lines of text."""

import codecs
import io
from collections.abc import Iterator
from functools import partial
from typing import IO

from ..oms.errors import GrainwireError, brief

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def marked_encoding(start: bytes) -> str | None:
    """By a byte-order mark, or by the zero that UTF-16 has beside each ASCII letter."""
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    for zeros, letters, order in ((start[1::2], start[::2], "le"), (start[::2], start[1::2], "be")):
        if len(zeros) >= 4 and not any(zeros[:4]) and all(letters[:4]):
            return f"utf-16-{order}"
    return None


def decoded(data: bytes) -> str:
    """A small file. Its lines end in a newline, whatever system wrote it."""
    return "".join(Text(io.BytesIO(data)).pieces(len(data) + 1, newline=None))


class Text:
    def __init__(self, file: IO[bytes], encoding: str | None = None) -> None:
        self._file = file
        file.seek(0)
        known = encoding or marked_encoding(file.read(8))
        self.guessed = known is None and not self._is_utf8()
        self.encoding = known or ("cp1252" if self.guessed else "utf-8")

    def position(self) -> int:
        """About how many bytes have been read."""
        return self._file.tell()

    def pieces(self, longest: int, newline: str | None = "") -> Iterator[str]:
        """The lines, from the first. One of more than `longest` characters comes in parts."""
        self._file.seek(0)
        reader = io.TextIOWrapper(self._file, self.encoding, newline=newline)
        try:
            yield from iter(partial(reader.readline, longest), "")
        except UnicodeError as error:
            near = getattr(error, "object", b"")[max(0, getattr(error, "start", 0) - 20) :][:30]
            raise GrainwireError(
                f"it is not {self.encoding} text near {brief(near)}: save it as UTF-8,"
                " or import it with --encoding"
            ) from None
        finally:
            if not self._file.closed:
                reader.detach()

    def _is_utf8(self) -> bool:
        self._file.seek(0)
        try:
            for _ in codecs.iterdecode(iter(partial(self._file.read, 1 << 20), b""), "utf-8"):
                pass
        except UnicodeDecodeError:
            return False
        return True
