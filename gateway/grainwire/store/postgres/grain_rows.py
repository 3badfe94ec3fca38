"""What a whole grain is found by on the hub. All of it comes from the grain's own bytes."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from ...oms.fields import context_of
from ...oms.grain import Grain
from ..filter import EXACT
from ..grains import CITES, DERIVES, indexed, links, words_of
from ..readings.corrections import MARK
from ..readings.sensor import grain_placing, reading_of
from ..replication import addressee
from .segment_rows import shown

SAMPLE = ("series", "numbers")
FIRST_FILTERS = 10  # as many of `EXACT` as the first release fills
FOUND_BY = (*EXACT, "filters", "tags", "derives", "cites", "addressee", "words", "reading", *SAMPLE)
PRIVATE = "private"
_LONGEST = 200  # characters: an index entry has a limit
_MAX_PLACE, _MAX_PLACES, _MAX_WORD_BYTES = 16383, 8, 500_000  # within those of a tsvector
_NUMBER = re.compile(r"-?[0-9]{1,18}")
_DECIMAL = re.compile(r"[-+]?[0-9]*\.?[0-9]+")


def sample(grain: Grain, private: bool) -> dict[str, Any]:
    """The columns of `SAMPLE`. A series is one description of a sensor, in one placing."""
    if private or (reading := reading_of(grain)) is None:
        return dict.fromkeys(SAMPLE)
    described, values = json.dumps([reading.sensor[:8], grain_placing(grain)]), reading.values
    return {
        "series": sha256(described.encode()).digest()[:16],
        "numbers": [values.get(channel) for channel in reading.sensor.channels],
    }


def indexable(text: str) -> str:
    """The text itself or, where PostgreSQL could not index that, a stand-in for it alone."""
    if len(text) <= _LONGEST and "\0" not in text:
        return text
    return shown(text[:_LONGEST]) + hashlib.sha256(text.encode()).hexdigest()[:32]


def found_by(grain: Grain, private: bool, *, from_hub: bool) -> dict[str, Any]:
    """The columns of `FOUND_BY`. A private grain shows only its type and its links."""
    values, tags, words = indexed(grain, private)
    linked = links(grain)
    named = None if private else addressee(grain.fields, from_hub=from_hub)
    columns = dict(zip(EXACT, (text and indexable(text) for text in values), strict=True))
    reading = columns["observer_id"] and columns["type"] == "observation"
    return columns | {
        "filters": len(EXACT),
        "tags": sorted(map(indexable, tags)) or None,
        "derives": sorted(target for kind, target in linked if kind == DERIVES) or None,
        "cites": sorted(target for kind, target in linked if kind == CITES) or None,
        "addressee": named and indexable(named),
        "words": _vector(words) or None,
        "reading": _reading(grain.fields) if reading else None,
        **sample(grain, private),
    }


def labels(columns: Mapping[str, Any], private: bool) -> set[str]:
    """They let a query for one sensor pass over the shares that hold no grain of it."""
    named = {f"{name} {columns[name]}" for name in ("device", "observer_id") if columns[name]}
    named |= {MARK} if columns["relation"] == MARK else set()
    return {PRIVATE} if private else named


def search_for(words: list[str]) -> str:
    return " & ".join(f"'{indexable(word)}'" for word in words)


def _vector(text: str) -> str:
    """Split as on a gateway, so that a search finds the same there and here."""
    places = defaultdict(list)
    for place, word in enumerate(words_of(text), 1):
        places[word].append(min(place, _MAX_PLACE))
    parts, size = [], 0
    for word, found in places.items():
        parts.append(f"'{indexable(word)}':{','.join(map(str, found[:_MAX_PLACES]))}")
        if (size := size + len(parts[-1].encode()) + 4) > _MAX_WORD_BYTES:
            break
    return " ".join(parts)


def _reading(fields: Mapping[str, Any]) -> str | None:
    """Of a board's reading, or of any observation whose object is a number."""
    given = context_of(fields)
    context = {shown(str(k)): shown(v) for k, v in given.items() if isinstance(v, str)}
    value = fields.get("object")
    cells = {"": shown(value)} if isinstance(value, str) else {}
    if "gw:device" in context:
        cells |= {k: v for k, v in context.items() if k not in ("", "unit") and k[:3] != "gw:"}
    elif not _DECIMAL.fullmatch(cells.get("", "")):
        return None
    seq = context.get("gw:seq", "")
    known = {"unit": context.get("unit"), "seq": seq if _NUMBER.fullmatch(seq) else None}
    return json.dumps(
        known | {"clock": context.get("gw:clock"), "boot": context.get("gw:boot"), "cells": cells}
    )
