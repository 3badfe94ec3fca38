"""Grains in JSON, as people type them and as `export` and `query` write them, one a line.

A grain needs `created_at`, or `--start` to give it one, since the present time would make each
import add it again. A `content_address` beside a grain must match it. One whose bytes do not follow
from its fields, such as a signed one, travels with them in base64, as `blob`.
"""

import difflib
import json
import math
import re
import unicodedata
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from types import NoneType
from typing import IO, Any

from ..oms.compaction import expand
from ..oms.errors import GrainError, GrainwireError, brief
from ..oms.fields import context_of, fields_of, standard_type
from ..oms.grain import Grain, address, encode, encoded, read_trusted
from .choices import Choices, Notes
from .json_readings import KnownLines
from .logger.numbers import spelling_of
from .logger.times import Times
from .records import Blob
from .rows import as_text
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
Fields = dict[str, Any]

_LISTS = ("grains", "results")
_MILLISECONDS = range(315_532_800_000, 2**32 * 1000)  # the numbers that are taken for no other unit
# The type in which a kind of field is left as it is. Other kinds are never changed.
_TIDY = {"text": str, "claim": str, "share": float, "float": float, "bool": bool}
_TIDY |= {"int": int, "count": int, "time": int, "texts": list, "array": list}


def objects(text: Text) -> Iterator[tuple[int, str, Fields | bytes | None]]:
    """Each one's line and text, and its value if that is strict JSON, or a reading's very bytes."""
    pieces, known = text.pieces(_PIECE, newline=None), KnownLines()
    buffer, at, line, lists, ended = "", 0, 1, 0, False
    while True:
        start = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
        first = buffer[start : start + 1]
        value: Fields | bytes | None = None
        end = start + 1 if first in ("[", "]") else None
        if first == "{":
            quickly = known.grain_at(buffer, start) or _strict(buffer, start)
            value, end = quickly or (None, _end(buffer, start))
        here = line + buffer.count("\n", at, start)
        if end is not None:
            lists += (first == "[") - (first == "]")
            if first == "{":
                yield here, buffer[start:end], value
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
    if len(found := dict(pairs)) == len(pairs):
        return found
    found = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value and value == value:
            raise ValueError(f"the key {brief(key)} is there twice")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_map)


def _strict(buffer: str, start: int) -> tuple[Fields, int] | None:
    """The object at `start` and its end, which the parser finds far sooner than `_end`."""
    try:
        return _DECODER.raw_decode(buffer, start)
    except (ValueError, RecursionError):
        return None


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


def read(text: Text, choices: Choices, notes: Notes) -> Iterator[Blob]:
    notes.add(text.note)
    for line, source, strict in objects(text):
        if isinstance(strict, bytes):
            yield Blob(strict, f"line {line}")
            continue
        try:
            if fault := text.fault(source):
                raise ValueError(fault)
            value = parsed(line, source) if strict is None else strict
        except ValueError as error:
            notes.bad(line, str(error))
            continue
        listed = [
            value[n] for n in _LISTS if isinstance(value.get(n), list) and "type" not in value
        ]
        for number, item in enumerate(listed[0] if listed else [value], 1):
            try:
                yield _encoded(item, line, choices, notes)
            except (GrainwireError, ValueError) as error:
                notes.bad(line, f"grain {number}: {error}" if listed else str(error))


def _encoded(item: Any, line: int, choices: Choices, notes: Notes) -> Blob:
    if not isinstance(item, dict):
        raise ValueError(f"a grain is an object in {{ }}, not {brief(item)}")
    if "type" in item or not isinstance(item.get("grain"), dict):
        grain = encoded(_tidied(item, line, choices, notes))
    elif (claimed := item.get("content_address")) is None:
        grain = encoded(_tidied(item["grain"], line, choices, notes))
    elif isinstance(item.get("blob"), str):
        _check_claim(address(data := b64decode(item["blob"])), claimed)
        return Blob(data, f"line {line}")
    else:
        _check_claim((grain := encoded(item["grain"])).address, claimed)
        if _is_reading(grain):  # its fields are not needed again, and thousands wait at a time
            return Blob(grain.data, f"line {line}")
    return Blob(grain.data, f"line {line}", checked=grain)


def _check_claim(found: str, claimed: object) -> None:
    if found != claimed:
        raise ValueError(
            "the grain does not have its content_address. If it was edited, remove the address;"
            " if it was signed, take it from `grainwire export`, which adds its bytes"
        )


def _tidied(typed: Fields, line: int, choices: Choices, notes: Notes) -> Fields:
    """Each field in the form that OMS gives it, where what was meant is plain."""
    if not (choices.time_format or choices.start) and _is_tidy(typed):
        return typed
    if "type" not in typed and isinstance(typed.get("t"), str):
        typed = expand(typed, fields_of(typed["t"]), loose=True)
    fields = {name: value for name, value in typed.items() if value is not None}
    if isinstance(name := fields.get("type"), str):
        plain = unicodedata.normalize("NFKC", name).strip().lower()
        fields["type"] = plain if standard_type(plain) else name
    table = fields_of(str(fields.get("type")))
    for name, value in fields.items():
        if name not in table:
            for close in difflib.get_close_matches(name.lower(), table, 1, 0.85):
                if close not in fields:
                    notes.add(f"kept {brief(name)}, which is no field of OMS; {close} is one")
        elif table[name].kind == "time":
            fields[name] = _time(name, value, line, choices, notes)
        else:
            fields[name] = _as_kind(table[name].kind, value)
    if "created_at" not in fields and "type" in fields:
        if "timestamp_ms" not in fields and not choices.start:
            raise ValueError("it has no created_at: add one, or date such grains with --start TIME")
        fields["created_at"] = fields.get("timestamp_ms", Times(choices, notes).start_ms)
    return fields


def _is_tidy(typed: Fields) -> bool:
    """True only if `_tidied` would neither change nor remark on it."""
    if type(name := typed.get("type")) is not str or "created_at" not in typed:
        return False
    times = _times_if_tidy(name, tuple(typed), tuple(map(type, typed.values())))
    return times is not None and all(typed[name] in _MILLISECONDS for name in times)


@lru_cache(maxsize=64)
def _times_if_tidy(
    type_name: str, names: tuple[str, ...], types: tuple[type, ...]
) -> list[str] | None:
    """The fields that hold times, if every field is known and has the type of its kind."""
    table = fields_of(type_name)
    if standard_type(type_name) is None or not table.keys() >= set(names):
        return None
    kinds = [table[name].kind for name in names]
    if not all(
        _TIDY.get(kind, own) is own is not NoneType for kind, own in zip(kinds, types, strict=True)
    ):
        return None
    return [name for name, kind in zip(names, kinds, strict=True) if kind == "time"]


def _as_kind(kind: str, value: Any) -> Any:
    if isinstance(value, str):
        spelling = spelling_of(value)
        digits = spelling.point if spelling and not spelling.unit and "," not in value else None
        if digits and kind in ("share", "float", "int", "count"):
            value = float(digits) if "." in digits or "e" in digits else int(digits)
        elif kind == "bool":
            return {"true": True, "false": False}.get(value.strip().lower(), value)
        elif kind in ("texts", "array"):
            return [value]
    elif kind in ("text", "claim") and isinstance(value, int | float):
        return as_text(value) if isinstance(value, int) or math.isfinite(value) else value
    is_whole = isinstance(value, float) and value.is_integer()
    return int(value) if is_whole and kind in ("int", "count") else value


def _time(name: str, value: Any, line: int, choices: Choices, notes: Notes) -> Any:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return value
    times = Times(choices, notes)
    times.survey(line, str(value))
    times.settle()
    try:
        time_ms = times.read(str(value))
    except ValueError as error:
        if isinstance(value, int):
            return value  # milliseconds before 1980 or after 2106, which `encode` judges
        raise ValueError(f"{name} {brief(value)} {error}") from None
    if not isinstance(value, str) and time_ms != int(value):
        unit = "seconds" if time_ms > value else "parts of a millisecond"
        notes.add(f"{name} was taken as Unix time in {unit}, by its size")
    return time_ms


def write(
    file: IO[bytes], grains: Iterable[bytes], remark: Callable[[Grain], dict[str, Any]]
) -> None:
    """`remark` gives what stands beside a grain, such as its corrected values."""
    for data in grains:
        grain = read_trusted(data)
        line = {"content_address": grain.address, "grain": grain.fields} | remark(grain)
        if not _follows_from_its_fields(grain):
            line["blob"] = b64encode(data).decode()
        file.write(json.dumps(line, default=bytes.hex).encode() + b"\n")


def _is_reading(grain: Grain) -> bool:
    return grain.data[:2] == b"\x01\x00" and "gw:seq" in context_of(grain.fields)


def _follows_from_its_fields(grain: Grain) -> bool:
    """A signed or compressed grain does not, nor one that holds bytes or deviates from OMS."""
    if _is_reading(grain):
        return True  # there are millions, and encoding one takes longer than the rest
    try:
        return encode(json.loads(json.dumps(grain.fields))) == grain.data
    except (GrainError, TypeError):
        return False
