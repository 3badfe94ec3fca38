"""The searched entries as columns in memory, so that a filter applies to all before any is ranked.

Each is read when a search first needs it, and only added to after that. The database has the last
word on whether an entry is still there.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...memory.entries import SEARCHED, digest_of
from ...memory.index import Area, Wanted
from ..connection import LocalDatabase
from .vectors import LocalVectors, stacked

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

_STEP = 8192
_LARGEST_ID = 2**62
_NAMES = ("kind", "frame", "layer", "label", "episode")  # held as small numbers
_BASIC = ("length",)
_GROUPS = (("time", "until"), ("frame", "x", "y", "z"), ("kind", "label"), ("layer",), ("episode",))
_GROUP_OF = {name: group for group in _GROUPS for name in group}
_TYPES = {"id": "i8", "length": "f4", "gone": "?", "scale": "f4"}
_TYPES |= {name: "i4" if name in _NAMES else "f8" for name in _GROUP_OF}


class Columns:
    def __init__(self, database: LocalDatabase, vectors: LocalVectors) -> None:
        self._database = database
        self._vectors = vectors
        self._arrays = {name: np.zeros(0, kind) for name, kind in _TYPES.items()}
        self._read_to: dict[tuple[str, ...], int] = {}  # the last id, for each group
        self._codes: dict[object, int] = {}
        self._coarse = np.zeros((0, 1), np.int8)
        self._vectors_seen: tuple[object, int, int] = (None, 0, 0)  # model, revision, size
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

    @property
    def model(self) -> object:
        """Changes when the vectors are replaced."""
        return self._vectors_seen[0]

    def read_new(self) -> None:
        for ids, columns in self._read(_BASIC, self.last_id, _LARGEST_ID):
            new = slice(self.size, self.size + len(ids))
            self.size, self.last_id = new.stop, ids[-1]
            self._put(("id", *_BASIC, "gone", "scale"), new, [ids, *columns, False, 0])
            self.total_length += float(self["length"][new].sum())

    def read_vectors(self) -> None:
        model, revision = self._vectors.model(), self._vectors.revision()
        known, known_revision, known_size = self._vectors_seen
        if model is None or (model[1:], revision, self.size) == self._vectors_seen:
            return
        if model[1:] != known:
            self._coarse = np.zeros((0, model.dim), np.int8)
            self["scale"][:] = self.vector_count = known_size = 0
        if len(self._coarse) < self.size:
            self._coarse.resize((self.size + self.size // 32, model.dim), refcheck=False)
        start = known_size if revision == known_revision else 0
        missing = self["id"][start:][(self["scale"][start:] == 0) & ~self["gone"][start:]]
        for at in range(0, len(missing), _STEP):
            if found := self._vectors.coarse(missing[at : at + _STEP].tolist()):
                ids, scales, blobs = zip(*found, strict=True)
                rows = self.rows_of(ids)
                self["scale"][rows], self._coarse[rows] = scales, stacked(blobs)
                self.vector_count += len(rows)
        self._vectors_seen = (model[1:], revision, self.size)

    def rows_of(self, ids: Any) -> Rows:
        return np.searchsorted(self["id"], np.asarray(ids))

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
            self._arrays[name][rows] = self._coded(values) if name in _NAMES else values

    def _make_room(self, name: str) -> None:
        if len(old := self._arrays[name]) < self.size:
            self._arrays[name] = np.zeros(self.size + self.size // 4, old.dtype)
            self._arrays[name][: len(old)] = old

    def _is(self, name: str, value: object) -> Mask:
        column = self[name]  # first, since reading it gives out the codes
        found: Mask = column == self._codes.get(value, -1)
        return found

    def _coded(self, values: tuple[object, ...]) -> list[int]:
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
