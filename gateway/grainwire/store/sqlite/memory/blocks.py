"""Entries and their vectors as arrays, a block at a time: from its file, or else the database.

No entry joins a block once a later block has one. Entries do leave, so a file may name some that
have gone.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...memory.entries import PARTS
from ..connection import LocalDatabase
from . import kept
from .vectors import LocalVectors, stacked

NAMES = ("kind", "frame", "layer", "label", "episode")  # held as small numbers
TYPES = {"id": "i8", "length": "f4"}
TYPES |= dict.fromkeys(("time", "until", "x", "y", "z"), "f8") | dict.fromkeys(NAMES, "i4")
_FEWEST = 256  # entries; fewer are as quick to read from the database
_WAITING = 0.1  # the share of a block that may still wait for the model when it is kept
_WORN = 0.75  # with less than this share of its entries left, a block is kept anew
_IN_BLOCK = "id >= ? AND id < ?"


class EntryBlock(NamedTuple):
    columns: dict[str, NDArray[Any]]
    names: list[object]  # what the numbers in the columns of `NAMES` stand for


class VectorBlock(NamedTuple):
    ids: NDArray[np.int64]
    scales: NDArray[np.float32]
    coarse: NDArray[np.int8]


def first_id(block: int) -> int:
    return block * kept.BLOCK_GRAINS * PARTS


def block_of(row_id: int) -> int:
    return row_id // first_id(1)


class Blocks:
    """Inside a snapshot."""

    def __init__(self, database: LocalDatabase, vectors: LocalVectors) -> None:
        self._database = database
        self._vectors = vectors
        self.kept = kept.Kept(database)

    def whole(self) -> int:
        """How many there are before the one that still grows."""
        return block_of(self._database.one("SELECT max(id) FROM memories") or 0)

    def remaining(self, block: int) -> NDArray[np.int64]:
        """The ids of the entries that it has now. If they are far fewer, its files go."""
        sql = f"SELECT group_concat(id) FROM memories NOT INDEXED WHERE {_IN_BLOCK}"
        listed = self._database.one(f"{sql} AND length IS NOT NULL", _ends(block))
        ids = np.fromstring(listed or "", np.int64, sep=",")
        content = self.kept.read(f"{block}.entries", None)
        if content and ids.nbytes < _WORN * len(content["id"]):
            with suppress(OSError):  # its disk may no longer take writes
                kept.discard(self._database.path, block)
        return ids

    def entries(self, block: int) -> EntryBlock:
        if (content := self.kept.read(name := f"{block}.entries", None)) is None:
            sql = f"SELECT {', '.join(TYPES)} FROM memories NOT INDEXED WHERE {_IN_BLOCK}"
            rows = self._database.all(f"{sql} AND length IS NOT NULL ORDER BY id", _ends(block))
            codes: dict[object, int] = {}
            content = {}
            for at, (column, kind) in enumerate(TYPES.items()):
                values = [row[at] for row in rows]
                if column in NAMES:
                    values = [codes.setdefault(value, len(codes)) for value in values]
                content[column] = np.array(values, kind).tobytes()
            content["names"] = list(codes)
            if len(rows) >= _FEWEST:
                self.kept.write(name, None, content)
        columns = {column: np.frombuffer(content[column], kind) for column, kind in TYPES.items()}
        return EntryBlock(columns, content["names"])

    def vectors(self, block: int) -> VectorBlock | None:
        """None if it has none."""
        source = self._vectors.edition()
        if (content := self.kept.read(name := f"{block}.vectors", source)) is None:
            sql = f"SELECT id, scale, coarse FROM memory_vectors WHERE {_IN_BLOCK} ORDER BY id"
            if not (rows := self._database.all(sql, _ends(block))):
                return None
            ids, scales, coarse = zip(*rows, strict=True)
            content = {
                "ids": np.array(ids, np.int64).tobytes(),
                "scales": np.array(scales, np.float32).tobytes(),
                "coarse": stacked(coarse).tobytes(),
            }
            if self.is_worth_keeping(block, len(rows)):
                self.kept.write(name, source, content)
        found = np.frombuffer(content["ids"], np.int64)
        planes = np.frombuffer(content["coarse"], np.int8).reshape(len(found), -1)
        return VectorBlock(found, np.frombuffer(content["scales"], np.float32), planes)

    def is_worth_keeping(self, block: int, vectors: int) -> bool:
        sql = f"SELECT count(*) FROM memory_jobs WHERE job = 'embed' AND {_IN_BLOCK}"
        return vectors >= _FEWEST and self._database.one(sql, _ends(block)) <= _WAITING * vectors


def _ends(block: int) -> tuple[int, int]:
    return first_id(block), first_id(block + 1)
