"""Faiss's product quantiser, which narrows a large search down to a few thousand vectors.

It lives in memory only, and grows by a step at each search, so that no one search pays for it all.
"""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from .columns import Columns, Mask, Rows
from .vectors import Vector

WORTHWHILE = 20_000  # vectors; fewer are quicker to scan
_PLAIN_SEARCHES = 2  # a program that searches no more than this builds nothing
_STEP = 16_384
_SAMPLE = 1024


@cache
def _is_installed() -> bool:
    return find_spec("faiss") is not None


class Shortlist:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._index: Any = None
        self._model: object = None
        self._searches = 0
        self._covered: Mask = np.zeros(0, np.bool_)  # by row: whether its vector is in the index

    def nearest(self, vector: Vector, chosen: Mask, count: int) -> tuple[Rows, Vector, Mask] | None:
        """Rows and their rough cosines, best first, and the chosen rows that it left out."""
        self._searches += 1
        if self._searches <= _PLAIN_SEARCHES or len(vector) % 2 or not _is_installed():
            return None
        faiss: Any = import_module("faiss")
        self._grow(faiss)
        if not len(self._covered):
            return None
        considered = chosen[: len(self._covered)] & self._covered
        bits = np.packbits(considered, bitorder="little")
        only = (
            None if considered.all() else faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))
        )
        (cosines,), (rows,) = self._index.search(vector[None], count, params=only)
        others = chosen.copy()
        others[: len(considered)] &= ~considered
        return rows[rows >= 0], cosines[rows >= 0], others

    def _grow(self, faiss: Any) -> None:
        columns = self._columns
        if self._model != columns.model:
            dim, rows = columns.coarse.shape[1], np.flatnonzero(columns["scale"])
            self._index = faiss.IndexPQFastScan(dim, dim // 2, 4, faiss.METRIC_INNER_PRODUCT)
            self._index.pq.cp.niter = 6
            self._index.train(self._vectors(rows[:: max(1, len(rows) // _SAMPLE)]))
            self._model, self._covered = columns.model, np.zeros(0, np.bool_)
        new = np.arange(len(self._covered), min(len(self._covered) + _STEP, columns.size))
        present = columns["scale"][new] > 0
        # While many still wait for the model, they are left for a later step.
        if len(new) and (present | columns["gone"][new]).mean() > 0.9:
            self._index.add(self._vectors(new))
            self._covered = np.concatenate([self._covered, present])

    def _vectors(self, rows: Rows) -> Vector:
        vectors: Vector = self._columns.coarse[rows] * self._columns["scale"][rows, None]
        return vectors
