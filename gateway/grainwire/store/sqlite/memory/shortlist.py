"""Faiss's product quantiser, which narrows a large search down to a few thousand vectors.

It has the whole blocks. Their codes are kept, and a search makes at most one block's, so that no
one search pays for all.
"""

import zlib
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from ...memory.scoring import Vector
from .blocks import Blocks
from .columns import Columns, Mask, Rows
from .kept import Content

_PLAIN_SEARCHES = 2  # a program that searches no more than this builds nothing
_SAMPLE = 1024
_EMBEDDED = 0.9  # the share of a block that must have vectors; else it is left for later
_QUANTISER = "quantiser"


@cache
def _is_installed() -> bool:
    return find_spec("faiss") is not None


class Shortlist:
    def __init__(self, columns: Columns, blocks: Blocks) -> None:
        self._columns = columns
        self._blocks = blocks
        self._searches = 0
        self._start(None)

    def nearest(self, vector: Vector, chosen: Mask, count: int) -> tuple[Rows, Vector, Mask] | None:
        """Rows and their rough cosines, best first, and the chosen rows that it left out."""
        self._searches += 1
        if len(vector) % 2 or not (self._columns.whole and _is_installed()):
            return None
        if self._edition != self._columns.edition:
            self._start(self._columns.edition)
        self._grow(may_build=self._searches > _PLAIN_SEARCHES)
        if not len(self._rows):
            return None
        faiss: Any = import_module("faiss")
        bits = np.packbits(chosen.take(self._rows) & self._is_used, bitorder="little")
        only = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))
        (cosines,), (slots,) = self._index.search(vector[None], count, params=only)
        others = chosen.copy()
        others[: len(self._covered)] &= ~self._covered
        return self._rows[slots[slots >= 0]], cosines[slots >= 0], others

    def _start(self, edition: object) -> None:
        self._edition = edition
        self._quantiser = b""  # an index that is trained and empty
        self._index: Any = None
        self._looked_at = 0  # the blocks whose files have been looked for
        self._lacking: list[int] = []
        # By the index's slots. It packs them by 32, so the last of a block may be unused.
        self._rows: Rows = np.zeros(0, np.intp)
        self._is_used: Mask = np.zeros(0, np.bool_)
        self._covered: Mask = np.zeros(0, np.bool_)  # by row: whether the index has its vector

    def _grow(self, may_build: bool) -> None:
        columns, kept = self._columns, self._blocks.kept
        if not self._quantiser:
            known = kept.read(_QUANTISER, self._edition)
            if not (known or (may_build and columns.vector_count >= _SAMPLE)):
                return
            self._quantiser = (known or self._trained())["index"]
            self._index = self._empty_index()
        source, found = (self._edition, zlib.crc32(self._quantiser)), []
        for block in range(self._looked_at, columns.whole):
            if codes := kept.read(f"{block}.codes", source):
                found.append(codes)
            else:
                self._lacking.append(block)
        self._looked_at = columns.whole
        for block in filter(self._is_embedded, self._lacking if may_build else ()):
            self._lacking.remove(block)
            # Another process may have made them since.
            if codes := kept.read(f"{block}.codes", source) or self._encoded(block, source):
                found.append(codes)
            break
        if found:
            self._add(found)

    def _is_embedded(self, block: int) -> bool:
        rows = self._columns.rows_in(block)
        is_done = (self._columns["scale"][rows] > 0) | self._columns["gone"][rows]
        return bool(is_done.sum() >= _EMBEDDED * len(is_done))

    def _empty_index(self) -> Any:
        faiss: Any = import_module("faiss")
        return faiss.deserialize_index(np.frombuffer(self._quantiser, np.uint8))

    def _trained(self) -> Content:
        faiss: Any = import_module("faiss")
        columns = self._columns
        dim, rows = columns.coarse.shape[1], np.flatnonzero(columns["scale"])
        rows = rows[:: max(1, len(rows) // _SAMPLE)]
        index = faiss.IndexPQFastScan(dim, dim // 2, 4, faiss.METRIC_INNER_PRODUCT)
        index.pq.cp.niter = 6
        index.train(columns.coarse[rows] * columns["scale"][rows, None])
        content = {"index": faiss.serialize_index(index).tobytes()}
        self._blocks.kept.write(_QUANTISER, self._edition, content)
        return content

    def _encoded(self, block: int, source: object) -> Content | None:
        """Not from the columns, which may still hold what has been erased."""
        if (vectors := self._blocks.vectors(block)) is None:
            return None
        faiss: Any = import_module("faiss")
        index = self._empty_index()
        index.add(vectors.coarse * vectors.scales[:, None])
        codes = faiss.AlignedTable_to_array(index.codes).tobytes()
        content = {"ids": vectors.ids.tobytes(), "slots": index.ntotal2, "codes": codes}
        if self._blocks.is_worth_keeping(block, len(vectors.ids)):
            self._blocks.kept.write(f"{block}.codes", source, content)
        return content

    def _add(self, found: list[Content]) -> None:
        """Packed as they are: Faiss's own `merge_from` would unpack each code."""
        faiss: Any = import_module("faiss")
        index, every_rows, every_used = self._index, [self._rows], [self._is_used]
        at = index.codes.size()
        index.codes.resize(at + sum(len(one["codes"]) for one in found))
        packed = faiss.rev_swig_ptr(index.codes.get(), index.codes.size())
        for one in found:
            packed[at : at + len(one["codes"])] = np.frombuffer(one["codes"], np.uint8)
            at += len(one["codes"])
            ids = np.frombuffer(one["ids"], np.int64)
            rows, is_held = self._columns.find(ids)
            every_rows.append(np.pad(rows, (0, one["slots"] - len(ids))))
            every_used.append(np.pad(is_held, (0, one["slots"] - len(ids))))
        self._rows, self._is_used = np.concatenate(every_rows), np.concatenate(every_used)
        index.ntotal = index.ntotal2 = len(self._rows)
        self._covered = np.zeros(self._columns.size, np.bool_)
        self._covered[self._rows[self._is_used]] = True
