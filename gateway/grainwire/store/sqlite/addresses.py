"""From an address to the segments that may hold it, without a random write for each reading.

An entry is 64 bits: four bytes of an address, then a segment's id. Entries live in a tree whose
nodes cover ever longer starts of those bytes. They arrive as one sorted chunk a node, and a node
that has grown full hands them all down to its children. A lookup reads one node a level.
"""

import sys
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain

from ..database import DamagedError
from ..readings.segment import PREFIX
from .connection import LocalDatabase

_LEVEL_BITS = (0, 6, 10, 14, 18, 22)
_NODE_ENTRIES = 12288
_ROOT_SHARE = 8  # every lookup reads the root, which only keeps small seals from making tiny chunks
_SEGMENT = 0xFFFFFFFF


def entries_of(segment_id: int, prefixes: bytes) -> "array[int]":
    halves = array("I", [segment_id]) * (2 * len(prefixes) // PREFIX)
    halves[sys.byteorder == "little" :: 2] = array("I", prefixes)
    return array("Q", halves.tobytes())


def _node(entry: int, level: int) -> int:
    bits = _LEVEL_BITS[level]
    return 1 << bits | entry >> 64 - bits


def _chunk(data: object) -> "array[int]":
    """A damaged one gives wrong candidates or none, and `verify` finds it."""
    return array("Q", data[: len(data) & ~7] if isinstance(data, bytes) else b"")


class Addresses:
    def __init__(self, database: LocalDatabase) -> None:
        self._database = database

    def add(self, unsorted: Iterable[int]) -> None:
        self._spread(array("Q", sorted(unsorted)), 0)

    def segments_with(self, digest: bytes) -> set[int]:
        lowest = entries_of(0, digest[:PREFIX])[0]
        found: set[int] = set()
        for level in range(len(_LEVEL_BITS)):
            try:
                chunks = self._chunks(_node(lowest, level))
            except DamagedError:
                self._database.skips.add("a part of the index of addresses")
                continue
            for chunk in chunks:
                start = bisect_left(chunk, lowest)
                end = bisect_left(chunk, lowest + _SEGMENT + 1, start)
                found.update(entry & _SEGMENT for entry in chunk[start:end])
        return found

    def sweep(self, after: int, chunks: int, segments: set[int], newest: int) -> int | None:
        """In the next few chunks, drop the entries of segments up to `newest` that are gone.

        Returns where to go on, or None at the end.
        """
        sql = "SELECT id, entries FROM address_chunks WHERE id > ? ORDER BY id LIMIT ?"
        rows = self._database.all(sql, (after, chunks))
        for chunk_id, data in rows:
            chunk = _chunk(data)
            kept = array(
                "Q", (e for e in chunk if e & _SEGMENT in segments or e & _SEGMENT > newest)
            )
            if not kept:
                self._database.run("DELETE FROM address_chunks WHERE id = ?", (chunk_id,))
            elif len(kept) < len(chunk):
                sql = "UPDATE address_chunks SET count = ?, entries = ? WHERE id = ?"
                self._database.run(sql, (len(kept), kept.tobytes(), chunk_id))
        return rows[-1][0] if rows else None

    def findable_entries(self) -> Iterator[int]:
        """Every entry that a lookup would find."""
        for node, data in self._database.each("SELECT node, entries FROM address_chunks"):
            chunk = _chunk(data).tolist()
            bits = node.bit_length() - 1
            if chunk and bits in _LEVEL_BITS and chunk == sorted(chunk):
                level = _LEVEL_BITS.index(bits)
                if _node(chunk[0], level) == _node(chunk[-1], level) == node:
                    yield from chunk

    def _spread(self, entries: "array[int]", level: int) -> None:
        """Sorted entries, over the nodes of a level."""
        shift = 64 - _LEVEL_BITS[level]
        start = 0
        while start < len(entries):
            end = bisect_left(entries, (entries[start] >> shift) + 1 << shift, start)
            self._add_chunk(entries[start:end], level)
            start = end

    def _add_chunk(self, entries: "array[int]", level: int) -> None:
        database = self._database
        node = _node(entries[0], level)
        held = database.one("SELECT total(count) FROM address_chunks WHERE node = ?", (node,))
        # Nodes fill at one pace. Unequal limits keep them from all spilling in one transaction.
        limit = _NODE_ENTRIES + _NODE_ENTRIES * (node * 37 % 64) // 64
        limit //= 1 if level else _ROOT_SHARE
        if held + len(entries) <= limit or level + 1 == len(_LEVEL_BITS):
            sql = "INSERT INTO address_chunks (node, count, entries) VALUES (?, ?, ?)"
            database.run(sql, (node, len(entries), entries.tobytes()))
            return
        if chunks := self._chunks(node):
            entries = array("Q", sorted(chain(entries, *chunks)))
            database.run("DELETE FROM address_chunks WHERE node = ?", (node,))
        self._spread(entries, level + 1)

    def _chunks(self, node: int) -> list["array[int]"]:
        rows = self._database.all("SELECT entries FROM address_chunks WHERE node = ?", (node,))
        return [_chunk(data) for (data,) in rows]
