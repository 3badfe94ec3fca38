"""The entries' vectors on a gateway.

A vector has length 1, and is kept to 16 bits as two planes of bytes. A search scans the coarse
plane in memory, and reads the fine one only for the few that are close to winning.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...memory.entries import PARTS
from ...memory.index import Model, Supplied, Vectors
from ...memory.scoring import Vector, as_stored, unit
from ..connection import LocalDatabase
from .where import AMONG
from .writer import finish_jobs

_MODEL, _REVISION, _REPLACED = "memory_model", "memory_vectors", "memory_vectors_replaced"


class Edition(NamedTuple):
    """While it stays the same, vectors come and go but none changes."""

    name: str | None
    dim: int
    generation: int
    replaced: int  # how many an import has replaced with others


def stacked(blobs: Sequence[bytes]) -> NDArray[np.int8]:
    return np.frombuffer(b"".join(blobs), np.int8).reshape(len(blobs), -1)


class LocalVectors(Vectors):
    def __init__(self, database: LocalDatabase) -> None:
        self._database = database

    def model(self) -> Model | None:
        text = self._database.setting(_MODEL)
        return Model(*json.loads(text)) if text else None

    def edition(self) -> Edition | None:
        model = self.model()
        return model and Edition(*model, self._database.setting(_REPLACED) or 0)

    def revision(self) -> int:
        return self._database.setting(_REVISION) or 0

    def coarse(self, ids: Sequence[int]) -> list[Any]:
        """Rows of id, scale and bytes, for those that have a vector."""
        sql = "SELECT v.id, scale, coarse FROM json_each(?)"
        sql += " CROSS JOIN memory_vectors v ON v.id = value"
        return self._database.all(sql, (json.dumps(ids),))

    def exact(self, ids: Sequence[int]) -> dict[int, Vector]:
        sql = f"SELECT id, scale, coarse, fine FROM memory_vectors WHERE {AMONG}"
        if not (rows := self._database.all(sql, (json.dumps(ids),))):
            return {}
        found, scales, coarse, fine = zip(*rows, strict=True)
        steps = stacked(coarse) + stacked(fine) / np.float32(254)
        return dict(zip(found, steps * np.array(scales, np.float32)[:, None], strict=True))

    def sample(self) -> tuple[str, Vector] | None:
        sql = "SELECT id, text FROM memory_vectors CROSS JOIN memories USING (id)"
        sql += " WHERE NOT supplied AND scale > 1e-20 ORDER BY id DESC LIMIT 1"
        with self._database.snapshot():
            for row_id, text in self._database.all(sql):
                return text, self.exact([row_id])[row_id]
        return None

    def unembedded(self, after: int, count: int) -> list[tuple[int, str]]:
        sql = "SELECT id, text FROM memory_jobs CROSS JOIN memories USING (id)"
        sql += " WHERE job = ? AND id > ? ORDER BY id LIMIT ?"
        return self._database.all(sql, ("embed", after, count))

    def adopt(self, name: str | None, dim: int, *, afresh: bool) -> Model:
        database = self._database
        with database.transaction():
            old = self.model()
            model = Model(name, dim, old.generation + afresh if old else 0)
            database.set(_MODEL, json.dumps(model))
            if afresh:
                database.run("DELETE FROM memory_vectors")
                database.run(
                    "INSERT OR IGNORE INTO memory_jobs"
                    " SELECT ?, id FROM memories WHERE length IS NOT NULL",
                    ("embed",),
                )
            return model

    def keep(self, model: Model, ids: Sequence[int], vectors: Vector) -> None:
        rows = as_stored(vectors)
        with self._database.transaction():
            if self.model() == model and (waiting := finish_jobs(self._database, "embed", ids)):
                self._database.run_many(
                    "INSERT OR REPLACE INTO memory_vectors VALUES (?, 0, ?, ?, ?)",
                    [(i, *row) for i, row in zip(ids, rows, strict=True) if i in waiting],
                )
                self._database.advance(_REVISION)

    def supplied(self, address: str) -> list[Supplied]:
        sql = (
            "SELECT v.id FROM grains g CROSS JOIN memory_vectors v"
            f" ON v.id >= g.id * {PARTS} AND v.id < (g.id + 1) * {PARTS}"
            " WHERE address = ? AND supplied"
        )
        ids = [row_id for (row_id,) in self._database.all(sql, (bytes.fromhex(address),))]
        if not (ids and (model := self.model())):
            return []
        exact = self.exact(ids)
        return [Supplied(row_id % PARTS, model.name, exact[row_id].tolist()) for row_id in ids]

    def supply(self, model: Model, address: str, supplied: Supplied) -> None:
        database = self._database
        sql = "SELECT id FROM grains WHERE address = ? AND key_id IS NULL AND ended_ms IS NULL"
        for (grain_id,) in database.all(sql, (bytes.fromhex(address),)):
            row_id = grain_id * PARTS + supplied.part
            (stored,) = as_stored(unit(np.array([supplied.vector], np.float32)))
            if any(coarse != stored[1] for *_, coarse in self.coarse([row_id])):
                database.advance(_REPLACED)
            sql = "INSERT OR REPLACE INTO memory_vectors VALUES (?, 1, ?, ?, ?)"
            database.run(sql, (row_id, *stored))
            finish_jobs(database, "embed", [row_id])
            database.advance(_REVISION)

    def of_entries(
        self, model: Model, named: Mapping[int, tuple[bytes, int]]
    ) -> dict[int, tuple[Vector, bool]] | None:
        """For each address and part that has one: its vector, and whether the caller supplied it.

        None if the model is no longer this one.
        """
        sql = (
            "SELECT v.id, supplied FROM grains g CROSS JOIN memory_vectors v"
            f" ON v.id = g.id * {PARTS} + ?2 WHERE address = ?1"
        )
        with self._database.snapshot():
            if self.model() != model:
                return None
            here = {key: row for key, one in named.items() for row in self._database.all(sql, one)}
            exact = self.exact([own for own, _ in here.values()])
        return {key: (exact[own], bool(supplied)) for key, (own, supplied) in here.items()}
