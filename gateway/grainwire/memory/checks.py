"""What a program hands the memory is checked at once, so that it cannot spoil a later commit."""

import json
import math
import unicodedata
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

import numpy as np

from ..oms.errors import ArgumentError, brief
from ..store.memory.entries import FARTHEST
from ..store.memory.index import Point
from ..times import as_time_ms, parse_seconds

MAX_TEXT = 200_000  # characters
_MAX_NAME = 500


def text(what: str, value: object, longest: int = MAX_TEXT) -> str:
    if not isinstance(value, str):
        raise ArgumentError(f"{what} must be text, not {brief(value)}")
    if len(value) > longest:
        raise ArgumentError(f"{what} has {len(value)} characters, and may have {longest}")
    if value.isascii():
        return str.__str__(value)
    return unicodedata.normalize("NFC", value.lstrip("\ufeff").encode(errors="replace").decode())


def name(what: str, value: object) -> str:
    if not (found := text(what, value, _MAX_NAME)):
        raise ArgumentError(f"{what} is empty")
    return found


def number(what: str, value: Any, least: float = -FARTHEST, most: float = FARTHEST) -> float:
    try:
        found = float(value)
    except (TypeError, ValueError, OverflowError):
        found = math.nan
    if not least <= found <= most:
        wanted = "a finite number" if least == -FARTHEST else f"from {least:g} to {most:g}"
        raise ArgumentError(f"{what} must be {wanted}, not {brief(value)}")
    return found


def point(x: Any, y: Any, z: Any = 0.0) -> Point:
    return number("x", x), number("y", y), number("z", z)


def seconds_of(moment: Any, now: float) -> Any:
    """Of a time in any form. What is none of them is left for the caller to refuse."""
    if isinstance(moment, str):
        return parse_seconds(moment, now)
    if isinstance(moment, timedelta):
        return now - abs(moment.total_seconds())
    return as_time_ms(moment) / 1000 if isinstance(moment, date) else moment


def moment(value: Any, now: float = 0) -> float:
    seconds = seconds_of(value, now)
    try:
        return number("timestamp", seconds, 0, 2**32 - 1)
    except ArgumentError:
        reason = f"timestamp must be Unix seconds, from 1970 to 2106, not {brief(value)}"
        raise ArgumentError(reason) from None


def metadata(value: object) -> str | None:
    """As JSON, with numpy's values made plain."""
    if value is not None and not isinstance(value, Mapping):
        raise ArgumentError(f"metadata must be a dict, not {brief(value)}")
    try:
        return json.dumps(_plain(value), separators=(",", ":")) if value else None
    except (TypeError, ValueError, RecursionError) as error:
        raise ArgumentError(f"metadata must be fit for JSON: {error}") from None


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(item) for item in value]
    return value.isoformat() if isinstance(value, date) else value


def vector(value: Any, dim: int | None) -> np.ndarray:
    try:
        found = np.array(value, np.float32).reshape(-1)
    except (TypeError, ValueError):
        raise ArgumentError(f"an embedding is a list of numbers, not {brief(value)}") from None
    if not len(found) or not np.isfinite(found).all():
        raise ArgumentError("an embedding must be finite numbers")
    if dim not in (None, len(found)):
        raise ArgumentError(f"this memory's embeddings have {dim} numbers, not {len(found)}")
    return found
