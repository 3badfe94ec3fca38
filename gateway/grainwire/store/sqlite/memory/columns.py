"""The searched entries as columns in memory, so that a filter applies to all before any is ranked.

They begin with the whole blocks. After those, each is read when a search first needs it, and only
added to. The database has the last word on whether an entry is still there.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...memory.entries import SEARCHED, digest_of
from ...memory.index import Area, Wanted
from ..connection import LocalDatabase
from .blocks import NAMES, TYPES, Blocks, EntryBlock, first_id
from .vectors import LocalVectors, stacked

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

_STEP = 8192
_LARGEST_ID = 2**62
_BASIC = ("length",)
_GROUPS = (("time", "until"), ("frame", "x", "y", "z"), ("kind", "label"), ("layer",), ("episode",))
_GROUP_OF = {name: group for group in _GROUPS for name in group}
_TYPES = TYPES | {"gone": "?", "scale": "f4"}


class Columns:
    def __init__(self, database: LocalDatabase, vectors: LocalVectors, blocks: Blocks) -> None:
        self._database = database
        self._vectors = vectors
        self._blocks = blocks
        self._arrays = {name: np.zeros(0, kind) for name, kind in _TYPES.items()}
        self._read_to: dict[tuple[str, ...], int] = {}  # the last id, for each group
        self._codes: dict[object, int] = {}
        self._coarse = np.zeros((0, 1), np.int8)
        self._vectors_seen = (0, 0)  # revision, size
        self._vector_blocks = 0  # how many have been read
        self.edition: object = None  # of the vectors
        self.whole = 0  # blocks
        self.size = 0
        self.last_id = 0
        self.total_length = 0.0
        self.vector_count = 0

    def __getitem__(self, name: str) -> NDArray[Any]:
        if (group := _GROUP_OF.get(name)) and self._read_to.get(group, 0) < self.last_id:
            for ids, columns in self._read(group, self._read_to.get(group, 0), self.last_id):
                self._put(group, self.rows_of(ids), columns)
            for member in group:  # the last rows may have gone since their ids were read
                self._make_room(member)
            self._read_to[group] = self.last_id
        return self._arrays[name][: self.size]

    @property
    def coarse(self) -> NDArray[np.int8]:
        return self._coarse[: self.size]

    def read_new(self) -> None:
        """A block that has become whole is read even if its rows are here, so that it is kept."""
        blocks = [self._blocks.entries(n) for n in range(self.whole, self._blocks.whole())]
        self.whole += len(blocks)
        if blocks and not self.size:
            self._begin_with(blocks)
        for ids, columns in self._read(_BASIC, self.last_id, _LARGEST_ID):
            new = slice(self.size, self.size + len(ids))
            self.size, self.last_id = new.stop, ids[-1]
            self._put(("id", *_BASIC, "gone", "scale"), new, [ids, *columns, False, 0])
            self.total_length += float(self["length"][new].sum())

    def read_vectors(self) -> None:
        edition, revision = self._vectors.edition(), self._vectors.revision()
        if edition is None:
            return
        shape = (self.size + self.size // 32, edition.dim)
        if edition != self.edition:
            self.edition, self._coarse = edition, np.zeros(shape, np.int8)
            self["scale"][:] = self.vector_count = self._vector_blocks = 0
            self._vectors_seen = (revision, 0)
        if (revision, self.size) == self._vectors_seen:
            return
        if len(self._coarse) < self.size:
            self._coarse.resize(shape, refcheck=False)
        for block in filter(
            None, map(self._blocks.vectors, range(self._vector_blocks, self.whole))
        ):
            rows, is_held = self.find(block.ids)
            held = slice(None) if is_held.all() else is_held
            self._put_vectors(rows[held], block.scales[held], block.coarse[held])
        self._vector_blocks = self.whole
        known_revision, known_size = self._vectors_seen
        start = known_size if revision == known_revision else 0
        missing = self["id"][start:][(self["scale"][start:] == 0) & ~self["gone"][start:]]
        for at in range(0, len(missing), _STEP):
            if found := self._vectors.coarse(missing[at : at + _STEP].tolist()):
                ids, scales, blobs = zip(*found, strict=True)
                self._put_vectors(self.rows_of(ids), scales, stacked(blobs))
        self._vectors_seen = (revision, self.size)

    def check(self, block: int) -> None:
        """Marks what has gone from a block."""
        rows = self.rows_in(block)
        self["gone"][rows] = ~np.isin(self["id"][rows], self._blocks.remaining(block))

    def rows_of(self, ids: Any) -> Rows:
        return np.searchsorted(self["id"], np.asarray(ids))

    def rows_in(self, block: int) -> slice:
        return slice(*self.rows_of([first_id(block), first_id(block + 1)]))

    def find(self, ids: NDArray[np.int64]) -> tuple[Rows, Mask]:
        """A row for each id, and whether it is that id's."""
        rows = self.rows_of(ids).clip(max=self.size - 1)
        return rows, self["id"][rows] == ids

    def chosen(self, wanted: Wanted) -> Mask:
        mask = ~self["gone"]
        for kind in set(SEARCHED) - set(wanted.kinds):
            mask &= ~self._is("kind", kind)
        episode = wanted.episode and digest_of(wanted.episode)
        for name, value in (("layer", wanted.layer), ("label", wanted.label), ("episode", episode)):
            if value is not None:
                mask &= self._is(name, value)
        if wanted.not_label is not None:
            mask &= ~self._is("label", wanted.not_label)
        if wanted.after is not None:
            mask &= self["until"] >= wanted.after
        if wanted.before is not None:
            mask &= self["time"] <= wanted.before
        if wanted.near:
            mask &= self._inside(wanted.near)
        if wanted.away:
            mask &= ~self._inside(wanted.away)
        return mask

    def _begin_with(self, blocks: list[EntryBlock]) -> None:
        self.size = sum(len(block.columns["id"]) for block in blocks)
        self.last_id = first_id(self.whole) - 1
        self._read_to = dict.fromkeys(_GROUPS, self.last_id)
        for name in _TYPES:
            self._make_room(name)
        rows = slice(0, 0)
        for columns, names in blocks:
            rows = slice(rows.stop, rows.stop + len(columns["id"]))
            codes = np.array(self._coded(names), np.int32)
            for name, values in columns.items():
                self._arrays[name][rows] = codes[values] if name in NAMES else values
        self.total_length = float(self["length"].sum(dtype=np.float64))

    def _put_vectors(self, rows: Rows, scales: Any, coarse: NDArray[np.int8]) -> None:
        self.vector_count += int(np.count_nonzero(self["scale"][rows] == 0))
        self["scale"][rows], self._coarse[rows] = scales, coarse

    def _read(self, names: tuple[str, ...], after: int, last: int) -> Iterator[tuple[Any, Any]]:
        sql = f"SELECT id, {', '.join(names)} FROM memories NOT INDEXED"
        sql += f" WHERE id > ? AND id <= ? AND length IS NOT NULL ORDER BY id LIMIT {_STEP}"
        while rows := self._database.all(sql, (after, last)):
            ids, *columns = zip(*rows, strict=True)
            yield ids, columns
            after = ids[-1]

    def _put(self, names: tuple[str, ...], rows: Rows | slice, columns: list[Any]) -> None:
        for name, values in zip(names, columns, strict=True):
            self._make_room(name)
            self._arrays[name][rows] = self._coded(values) if name in NAMES else values

    def _make_room(self, name: str) -> None:
        if len(old := self._arrays[name]) < self.size:
            self._arrays[name] = np.zeros(self.size + self.size // 4, old.dtype)
            self._arrays[name][: len(old)] = old

    def _is(self, name: str, value: object) -> Mask:
        column = self[name]  # first, since reading it gives out the codes
        found: Mask = column == self._codes.get(value, -1)
        return found

    def _coded(self, values: Sequence[object]) -> list[int]:
        for value in set(values).difference(self._codes):
            self._codes[value] = len(self._codes)
        return list(map(self._codes.__getitem__, values))

    def _inside(self, areas: tuple[Area, ...]) -> Mask:
        mask = np.zeros(self.size, np.bool_)
        for frame, centre, radius, axis in areas:
            close = self._is("frame", frame)
            if axis is None or axis[0] == 0:
                close &= (self["x"] >= centre[0] - radius) & (self["x"] <= centre[0] + radius)
            rows = np.flatnonzero(close)
            offsets = np.array(
                [self[name][rows] - c for name, c in zip("xyz", centre, strict=True)]
            )
            if axis:
                offsets -= np.outer(axis, np.array(axis) @ offsets)
            mask[rows[(offsets * offsets).sum(axis=0) <= radius * radius]] = True
        return mask
