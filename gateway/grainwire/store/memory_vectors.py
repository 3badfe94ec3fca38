"""The entries' vectors, and the jobs that wait for a model.

A vector has length 1, and is kept to 16 bits as two planes of bytes. A search scans the coarse
plane in memory, and reads the fine one only for the few that are close to winning.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .database import Database
from .memory_index import Model
from .memory_rows import Entry
from .memory_where import COLUMNS, entry_from

Vector = NDArray[np.float32]  # one, or one a row

EMBED, EXTRACT = "embed", "extract"
AMONG = "id IN (SELECT value FROM json_each(?))"
_MODEL, _REVISION = "memory_model", "memory_vectors"


def unit(vectors: Vector) -> Vector:
    """A vector of zeros stays so."""
    wide = vectors.astype(np.float64)
    lengths = np.sqrt((wide * wide).sum(axis=-1, keepdims=True))
    scaled: Vector = (wide / np.maximum(lengths, 1e-300)).astype(np.float32)
    return scaled


def planes(vectors: Vector) -> tuple[Vector, NDArray[np.int8], NDArray[np.int8]]:
    """Scale, coarse and fine, such that a vector is scale * (coarse + fine / 254)."""
    scales = np.maximum(np.abs(vectors).max(axis=1), np.float32(1e-30)) / np.float32(127)
    steps = vectors / scales[:, None]
    coarse = np.rint(steps)
    return scales, coarse.astype(np.int8), np.rint((steps - coarse) * 254).astype(np.int8)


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

    def supply(self, ids: Sequence[int], vectors: Sequence[Vector]) -> None:
        """A caller's own vectors, in the transaction that stores their grains."""
        model = self.model() or self.adopt(None, len(vectors[0]), afresh=False)
        fitting = [at for at, vector in enumerate(vectors) if len(vector) == model.dim]
        if fitting:
            self._put([ids[at] for at in fitting], np.array([vectors[at] for at in fitting]), True)

    def keep(self, model: Model, ids: Sequence[int], vectors: Vector) -> None:
        """Unless the model has changed, or an entry gone, while they were being made."""
        with self._database.transaction():
            sql = f"SELECT id FROM memory_jobs WHERE job = ? AND {AMONG}"
            waiting = {i for (i,) in self._database.all(sql, (EMBED, json.dumps(ids)))}
            chosen = [at for at, row_id in enumerate(ids) if row_id in waiting]
            if chosen and self.model() == model:
                self._put([ids[at] for at in chosen], vectors[chosen], False)
                self.finish(EMBED, ids)
                self._database.advance(_REVISION)

    def coarse(self, ids: Sequence[int]) -> list[Any]:
        """Rows of id, scale and bytes, for those that have a vector."""
        sql = f"SELECT id, scale, coarse FROM memory_vectors WHERE {AMONG}"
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

    def queue(self, job: str, ids: Sequence[int]) -> None:
        sql = "INSERT OR IGNORE INTO memory_jobs VALUES (?, ?)"
        self._database.run_many(sql, [(job, row_id) for row_id in ids])

    def waiting(self, job: str, after: int, count: int) -> dict[int, Entry]:
        sql = f"SELECT id, {COLUMNS} FROM memory_jobs CROSS JOIN memories USING (id)"
        sql += " WHERE job = ? AND id > ? ORDER BY id LIMIT ?"
        return {row[0]: entry_from(row[1:]) for row in self._database.all(sql, (job, after, count))}

    def finish(self, job: str, ids: Sequence[int]) -> int:
        """Returns how many of them were still waiting."""
        sql = f"DELETE FROM memory_jobs WHERE job = ? AND {AMONG}"
        self._database.run(sql, (job, json.dumps(ids)))
        return int(self._database.one("SELECT changes()"))

    def _put(self, ids: Sequence[int], vectors: Vector, supplied: bool) -> None:
        scales, coarse, fine = planes(unit(vectors))
        self._database.run_many(
            f"INSERT OR REPLACE INTO memory_vectors VALUES (?, {supplied:d}, ?, ?, ?)",
            zip(ids, scales.tolist(), map(bytes, coarse), map(bytes, fine), strict=True),
        )
