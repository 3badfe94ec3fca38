"""A file that a person or a logger wrote, as lines of text."""

import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import IO

from ..oms.errors import GrainwireError, brief

# Given any more to choose from, a detector misreads a file whose only other character is °.
_USUAL = ("ascii", "utf-8", "utf-8-sig")
_ENCODINGS = (*_USUAL, "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_CHUNK = 1 << 20
_SAMPLE_LINES = 20
_UNDECODED = re.compile("[\udc80-\udcff]")


def encoding_of(sample: bytes) -> str:
    import chardet  # here, since most commands read no file

    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "Windows-1252"


def decoded(data: bytes) -> str:
    """A small file. Its lines end in a newline, whatever system wrote it."""
    text = Text(io.BytesIO(data))
    lines = list(text.pieces(len(data) + 1, newline=None))
    for number, line in enumerate(lines, 1):
        if fault := text.fault(line):
            raise GrainwireError(f"line {number}: {fault}")
    return "".join(lines).removeprefix("\ufeff")


class Text:
    def __init__(self, file: IO[bytes], encoding: str | None = None) -> None:
        self._file = file
        self.encoding = encoding or encoding_of(_sample(file))
        self.note = ""  # for the user, of an encoding that was taken and is not UTF-8
        if not (encoding or self.encoding.lower() in _USUAL):
            self.note = f"it is not UTF-8, and was read as {self.encoding}"
            self.note += "; --encoding says otherwise"

    def pieces(self, longest: int, newline: str | None = "") -> Iterator[str]:
        """The lines, from the first. One of more than `longest` characters comes in parts.

        A damaged line comes too, and `fault` tells it.
        """
        self._file.seek(0)
        reader = io.TextIOWrapper(self._file, self.encoding, "surrogateescape", newline)
        try:
            yield from iter(partial(reader.readline, longest), "")
        except UnicodeError:
            raise GrainwireError(
                f"it is not {self.encoding} text: save it as UTF-8, or import it with --encoding"
            ) from None
        finally:
            if not self._file.closed:
                reader.detach()

    def fault(self, piece: str) -> str | None:
        if piece.isascii() or not (found := _UNDECODED.search(piece)):
            return None
        near = _UNDECODED.sub("?", piece[max(0, found.start() - 20) : found.end() + 10]).strip()
        return f"it is not {self.encoding} text near {brief(near)} (damage, or another --encoding)"


def _sample(file: IO[bytes]) -> bytes:
    """The lines that can tell an encoding, but for a damaged one, which would speak for all."""
    file.seek(0)
    start = file.read(_CHUNK)
    if b"\0" in start[:64]:  # wide characters cannot be cut into lines as bytes
        return start
    chunks = chain([start], iter(partial(file.read, _CHUNK), b""))
    lines = (line for chunk in chunks if not chunk.isascii() for line in chunk.splitlines(True))
    telling = list(islice((line for line in lines if not line.isascii()), _SAMPLE_LINES))
    whole = [line for line in telling if line.decode(errors="ignore").encode() == line]
    return b"".join(whole or telling)
