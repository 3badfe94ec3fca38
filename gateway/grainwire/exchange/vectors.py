"""The vectors that a memory was given with `embedding=`, in the manifest of an .mg file.

OMS keeps vectors out of grains (§7), and has the manifest for what an index knows of a grain
(§11.7). A vector that a model made of a text is not sent, since the model makes it again.

An entry's `gw:vectors` is a list of maps. Each has `vector` (little-endian 32-bit floats, scaled to
length 1), `part` (0, or which highlight of a gist has it) and the store's `model`, if it has one.
"""

import math
import struct
from collections.abc import Callable
from contextlib import closing
from functools import cached_property
from typing import Any

from ..oms.errors import brief
from ..store.filter import Filter
from ..store.grains import Row
from ..store.memory.entries import NAMESPACE, PARTS
from ..store.memory.index import MemoryIndex, Supplied
from ..store.storage import Storage
from .records import ManifestEntry, damaged

_KEY = "gw:vectors"


class Outgoing:
    """True if there may be any. The memory's index is slow to load, so it is left alone if not."""

    def __init__(self, storage: Storage) -> None:
        with closing(storage.grains.matching(Filter(namespace=NAMESPACE), "oldest")) as rows:  # type: ignore[type-var]
            self._index = storage.memory_index() if next(rows, None) else None

    def __bool__(self) -> bool:
        return self._index is not None

    def of(self, row: Row) -> dict[str, Any]:
        """For its manifest entry."""
        if self._index is None or row.grain.fields.get("namespace") != NAMESPACE:
            return {}
        listed = [
            {"part": part, "vector": struct.pack(f"<{len(vector)}f", *vector)}
            | ({"model": model} if model else {})
            for part, model, vector in self._index.supplied(row.grain.address)
        ]
        return {_KEY: listed} if listed else {}


def vectors_in(entry: ManifestEntry) -> list[Supplied]:
    try:
        return list(map(_checked, entry.state.get(_KEY, ())))
    except (ValueError, TypeError, LookupError, struct.error):
        raise damaged(f"the manifest's {_KEY} for {brief(entry.address)} is not valid") from None


def _checked(item: dict[str, Any]) -> Supplied:
    part, packed, model = item["part"], item["vector"], item.get("model")
    vector = struct.unpack(f"<{len(packed) // 4}f", packed)
    is_named = type(part) is int and 0 <= part < PARTS and isinstance(model, str | None)
    if not (is_named and vector and all(map(math.isfinite, vector))):
        raise ValueError
    return Supplied(part, model, vector)


class Incoming:
    def __init__(self, storage: Storage, tell: Callable[[str], None]) -> None:
        self._storage = storage
        self._tell = tell
        self._has_told = False

    @cached_property
    def _index(self) -> MemoryIndex:
        return self._storage.memory_index()

    def take(self, entry: ManifestEntry) -> None:
        """Inside a transaction, once its grain is stored."""
        for supplied in vectors_in(entry):
            if (reason := self._keep(entry.address, supplied)) and not self._has_told:
                self._tell(f"the memories' vectors were left out, since {reason}")
                self._has_told = True

    def _keep(self, address: str, supplied: Supplied) -> str | None:
        """Returns why not."""
        if (vectors := self._index.vectors) is None:
            return "only the owner of a hub with pgvector can store them"
        name, dim = supplied.model, len(supplied.vector)
        model = self._index.model() or vectors.adopt(name, dim, afresh=False)
        if model.dim != dim:
            return f"they have {dim} numbers, and this store's have {model.dim}"
        if name and model.name not in (None, name):
            return f"they go with the model {brief(name)}, and this store's is {brief(model.name)}"
        vectors.supply(model, address, supplied)
        return None
