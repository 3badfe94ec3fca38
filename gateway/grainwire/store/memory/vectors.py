"""The entries' vectors, and the jobs that wait for a model.

A vector has length 1, and is kept to 16 bits as two planes of bytes. A search scans the coarse
plane in memory, and reads the fine one only for the few that are close to winning.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..database import Database
from .index import Model
from .rows import Entry
from .where import COLUMNS, entry_from

Vector = NDArray[np.float32]  # one, or one a row

EMBED, EXTRACT = "embed", "extract"
AMONG = "id IN (SELECT value FROM json_each(?))"
_MODEL, _REVISION = "memory_model", "memory_vectors"


def unit(vectors: Vector) -> Vector:
    """A vector of zeros stays so."""
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors, dtype=np.float64))
    scaled: Vector = vectors / np.maximum(lengths, 1e-30).astype(np.float32)[..., None]
    return scaled


def planes(vectors: Vector) -> tuple[Vector, NDArray[np.int8], NDArray[np.int8]]:
    """Scale, coarse and fine, such that a vector is scale * (coarse + fine / 254)."""
    scales = np.maximum(np.abs(vectors).max(axis=1), np.float32(1e-30)) / np.float32(127)
    steps = vectors / scales[:, None]
    coarse = np.rint(steps)
    return scales, coarse.astype(np.int8), np.rint((steps - coarse) * 254).astype(np.int8)


def as_stored(vectors: Vector) -> list[tuple[float, bytes, bytes]]:
    """For rows of length 1."""
    scales, coarse, fine = planes(vectors)
    return [
        (s, c.tobytes(), f.tobytes()) for s, c, f in zip(scales.tolist(), coarse, fine, strict=True)
    ]


def stacked(blobs: Sequence[bytes]) -> NDArray[np.int8]:
    return np.frombuffer(b"".join(blobs), np.int8).reshape(len(blobs), -1)


class Vectors:
    def __init__(self, database: Database) -> None:
        self._database = database

    def model(self) -> Model | None:
        text = self._database.setting(_MODEL)
        return Model(*json.loads(text)) if text else None

    def revision(self) -> int:
        return self._database.setting(_REVISION) or 0

    def adopt(self, name: str | None, dim: int, *, afresh: bool) -> Model:
        """Record the model. With `afresh`, every entry waits to be embedded again."""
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
                    (EMBED,),
                )
            return model

    def keep(self, model: Model, ids: Sequence[int], vectors: Vector) -> None:
        """Unless the model has changed, or an entry gone, while they were being made."""
        rows = as_stored(vectors)
        with self._database.transaction():
            if self.model() == model and (waiting := self.finish(EMBED, ids)):
                self._database.run_many(
                    "INSERT OR REPLACE INTO memory_vectors VALUES (?, 0, ?, ?, ?)",
                    [(i, *row) for i, row in zip(ids, rows, strict=True) if i in waiting],
                )
                self._database.advance(_REVISION)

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
        return self._database.all(sql, (EMBED, after, count))

    def unextracted(self, after: int, count: int) -> dict[int, Entry]:
        sql = f"SELECT id, {COLUMNS} FROM memory_jobs CROSS JOIN memories USING (id)"
        sql += " WHERE job = ? AND id > ? ORDER BY id LIMIT ?"
        return {
            row[0]: entry_from(row[1:]) for row in self._database.all(sql, (EXTRACT, after, count))
        }

    def finish(self, job: str, ids: Sequence[int]) -> set[int]:
        """Inside a transaction. Returns those that were still waiting."""
        where, values = f"FROM memory_jobs WHERE job = ? AND {AMONG}", (job, json.dumps(ids))
        waiting = {row_id for (row_id,) in self._database.all(f"SELECT id {where}", values)}
        self._database.run(f"DELETE {where}", values)
        return waiting
