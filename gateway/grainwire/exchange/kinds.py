"""What a file is, told by its content."""

import re
from enum import Enum, auto
from typing import IO

from ..oms.errors import GrainwireError
from ..oms.grain import ENVELOPE_STARTS, GRAIN_STARTS
from . import bundle, container
from .text import marked_encoding

_BINARY = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
# Comments and a code fence may come first. A list holds maps, where a title may be in brackets.
_JSON = re.compile(
    r"(?:\s|//.*\n|#.*\n|```.*\n|/\*(?:[^*]|\*(?!/))*\*/)*(?:\{|\[\s*(?:[{\[\]\"/]|\Z))"
)
_OTHERS = {
    b"PK\x03\x04": "a spreadsheet or a zip archive: save the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip: unpack it first",
    b"PAR1": "Parquet, which is only exported: import CSV or JSON Lines",
    b"\x89MCAP": "MCAP, which is only exported: import CSV or JSON Lines",
    b"SQLite format": "a database: `grainwire restore` takes a backup",
}


class Kind(Enum):
    CONTAINER = auto()
    BUNDLE = auto()
    STREAM = auto()
    GRAIN = auto()
    ENVELOPE = auto()
    JSON = auto()
    TABLE = auto()


def kind_of(file: IO[bytes]) -> Kind:
    file.seek(0)
    start = file.read(16384)
    file.seek(0)
    for magic, what in _OTHERS.items():
        if start.startswith(magic):
            raise GrainwireError(f"this is {what}")
    encoding = marked_encoding(start)
    if start == bundle.MAGIC or (not encoding and _BINARY.search(start[:64].split(b"\n")[0])):
        if kind := _binary_kind(start):
            return kind
        if _BINARY.search(start.replace(b"\0", b"")):
            raise GrainwireError("this is no .mg file, stream, areev bundle, grain, JSON or CSV")
    text = start.decode(encoding or "utf-8", "replace").replace("\r", "\n")
    if not text.strip():
        raise GrainwireError("the file is empty")
    return Kind.JSON if _JSON.match(text) else Kind.TABLE


def _binary_kind(start: bytes) -> Kind | None:
    if start[:3] == bundle.MAGIC[:3]:
        return Kind.BUNDLE
    if start[:2] == container.MAGIC:
        return Kind.CONTAINER
    if start[:1] == b"\0":
        return Kind.STREAM
    if start[:1] in ENVELOPE_STARTS:
        return Kind.ENVELOPE
    return Kind.GRAIN if start[:1] in GRAIN_STARTS else None
