"""The metadata of an entry, which is JSON."""

import json
from typing import Any

from ..store.memory.entries import FARTHEST, Entry


def detail_of(entry: Entry) -> dict[str, Any]:
    """An imported grain may hold anything there."""
    try:
        found = json.loads(entry.detail) if entry.detail else {}
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def numbers_in(entry: Entry, name: str, count: int) -> list[float] | None:
    found = detail_of(entry).get(name)
    if not isinstance(found, list) or len(found) != count:
        return None
    return found if all(isinstance(n, int | float) and abs(n) <= FARTHEST for n in found) else None
