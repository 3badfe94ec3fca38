"""Grains in JSON, as people type them and as `export` and `query` write them."""

import difflib
import math
import unicodedata
from base64 import b64decode
from collections.abc import Iterator
from typing import Any

from ..oms.compaction import expand
from ..oms.errors import GrainwireError, brief
from ..oms.fields import fields_of, standard_type
from ..oms.grain import address, encode
from .choices import Choices, Notes
from .json_values import objects, parsed
from .logger.numbers import spelling_of
from .logger.times import Times
from .records import Blob
from .rows import as_text
from .text import Text

Fields = dict[str, Any]

_LISTS = ("grains", "results")


def read(text: Text, choices: Choices, notes: Notes) -> Iterator[Blob]:
    for line, source in objects(text):
        try:
            value = parsed(line, source)
        except ValueError as error:
            notes.bad(line, str(error))
            continue
        listed = [
            value[n] for n in _LISTS if isinstance(value.get(n), list) and "type" not in value
        ]
        for number, item in enumerate(listed[0] if listed else [value], 1):
            try:
                yield Blob(_encoded(item, line, choices, notes), f"line {line}")
            except (GrainwireError, ValueError) as error:
                notes.bad(line, f"grain {number}: {error}" if listed else str(error))


def _encoded(item: Any, line: int, choices: Choices, notes: Notes) -> bytes:
    if not isinstance(item, dict):
        raise ValueError(f"a grain is an object in {{ }}, not {brief(item)}")
    if "type" in item or not isinstance(item.get("grain"), dict):
        return encode(_tidied(item, line, choices, notes))
    if (claimed := item.get("content_address")) is None:
        return encode(_tidied(item["grain"], line, choices, notes))
    data = b64decode(item["blob"]) if isinstance(item.get("blob"), str) else encode(item["grain"])
    if address(data) != claimed:
        raise ValueError(
            "the grain does not have its content_address. If it was edited, remove the address;"
            " if it was signed, take it from `grainwire export`, which adds its bytes"
        )
    return data


def _tidied(typed: Fields, line: int, choices: Choices, notes: Notes) -> Fields:
    """Each field in the form that OMS gives it, where what was meant is plain."""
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
