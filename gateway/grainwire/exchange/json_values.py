"""The objects in a JSON file, one at a time: alone, in a list, or one after another."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..oms.errors import GrainwireError, brief
from .text import Text

_PIECE = 1 << 16
_LONGEST = 16 << 20
_LONGEST_LENIENT = 64 << 10  # the lenient parser is hundreds of times slower
_COMMENT = r"//[^\n]*\n|/\*.*?\*/"
_BETWEEN = re.compile(rf"(?:[\s,\ufeff]+|{_COMMENT}|(?:#|```)[^\n]*\n)*", re.S)
_TOKEN = re.compile(
    rf"""[{{}}]|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'|{_COMMENT}|/\*|["'/]""",
    re.S,
)


def objects(text: Text) -> Iterator[tuple[int, str]]:
    """Each one's line and text."""
    pieces = text.pieces(_PIECE, newline=None)
    buffer, at, line, lists, ended = "", 0, 1, 0, False
    while True:
        start = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
        first = buffer[start : start + 1]
        end = start + 1 if first in ("[", "]") else None
        if first == "{":
            end = _end(buffer, start)
        here = line + buffer.count("\n", at, start)
        if end is not None:
            lists += (first == "[") - (first == "]")
            if first == "{":
                yield here, buffer[start:end]
            at, line = end, here + buffer.count("\n", start, end)
        elif not ended and first in ("", "{", "/", "#", "`"):
            if len(buffer) - at > _LONGEST:
                raise GrainwireError(f"line {here}: an object is over the limit of 16 MB")
            more = _take(pieces, max(_PIECE, len(buffer) - at))
            buffer, at, ended = buffer[at:] + (more or "\n"), 0, not more
        elif first == "{":
            raise GrainwireError(f"line {here}: this object's {{ is never closed")
        elif first:
            found = brief(buffer[start : start + 40].partition("\n")[0])
            raise GrainwireError(f"line {here}: a grain is an object in {{ }}, and here is {found}")
        elif lists:
            raise GrainwireError("its [ and ] do not match: the file may be cut short")
        else:
            return


def parsed(line: int, text: str) -> Any:
    """Comments, trailing commas, single quotes and bare keys are taken too."""
    try:
        return json.loads(text, object_pairs_hook=_map)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except json.JSONDecodeError as error:
        reason = (
            f"it is not JSON at line {line + error.lineno - 1}, column {error.colno}: {error.msg}"
        )
    if len(text) > _LONGEST_LENIENT:
        raise ValueError(reason)
    import json5

    try:
        return json5.loads(text, object_pairs_hook=_map)
    except (ValueError, RecursionError):
        curly = "; its quotes must be straight ones" if re.search("[“”]", text) else ""
        raise ValueError(reason + curly) from None


def _map(pairs: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value and value == value:
            raise ValueError(f"the key {brief(key)} is there twice")
    return found


def _end(buffer: str, start: int) -> int | None:
    """Where the object that opens at `start` closes, if the buffer reaches so far."""
    depth = 0
    for token in _TOKEN.finditer(buffer, start):
        if token[0] == "/*":
            return None
        if token[0] in ('"', "'", "/"):
            # It goes on in the next piece, or is a mistake that the parser will name.
            return end if (end := buffer.find("\n", token.end())) >= 0 else None
        depth += (token[0] == "{") - (token[0] == "}")
        if not depth:
            return token.end()
    return None


def _take(pieces: Iterator[str], size: int) -> str:
    taken = []
    for piece in pieces:
        taken.append(piece)
        if (size := size - len(piece)) <= 0:
            break
    return "".join(taken)
