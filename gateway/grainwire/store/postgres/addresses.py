"""From an address to the segments that may hold it, without an index entry for each reading.

As on a gateway, an entry is four bytes of an address and a segment's id, in a tree whose full
nodes hand their entries down. Here a chunk is not sorted, since the server searches it whole, and
a large batch passes over the first level. Each share has a tree of its own.
"""

import struct
from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import partial

from ..readings.segment import PREFIX
from .connection import HubDatabase
from .share import Share

_LEVEL_BITS = (4, 8, 12, 16, 20)
_NODE_ENTRIES = 16384
_CHUNK_ENTRIES = 128  # fewer are not worth a row
_ENTRY = 2 * PREFIX
_COLUMNS = {"gateway": "int4", "node": "int4", "count": "int4", "entries": "bytea"}


def entries_of(segment_id: int, prefixes: bytes) -> bytes:
    """The same bytes on any machine: a prefix, then the id, least significant byte first."""
    pairs = array("I", segment_id.to_bytes(PREFIX, "little") * (2 * len(prefixes) // PREFIX))
    pairs[::2] = array("I", prefixes)
    return pairs.tobytes()


def _numbers(entries: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(entries) // _ENTRY}Q", entries)


def _node(entry: int, bits: int) -> int:
    return 1 << bits | entry & (1 << bits) - 1


def add(share: Share, entries: bytes, level: int = 0) -> None:
    if len(entries) // _ENTRY >> _LEVEL_BITS[1] >= _CHUNK_ENTRIES:
        level = max(level, 1)
    bits, table = _LEVEL_BITS[level], f"{share.schema}.address_chunks"
    chunks = dict(_chunks(entries, bits))
    sql = f"SELECT node, sum(count) FROM {table} WHERE node = ANY ($1::int[]) GROUP BY node"
    held = share.database.all(sql, (list(chunks),)) if level + 1 < len(_LEVEL_BITS) else []
    for node, count in held:
        # Nodes fill at one pace. Unequal limits keep them from all spilling in one pass.
        if count > _NODE_ENTRIES + _NODE_ENTRIES * (node * 37 % 64) // 64:
            sql = f"DELETE FROM {table} WHERE node = $1 RETURNING entries"
            older = [data for (data,) in share.database.all(sql, (node,))]
            add(share, b"".join([*older, chunks.pop(node)]), level + 1)
    rows = ((share.id, node, len(data) // _ENTRY, data) for node, data in chunks.items())
    share.database.copy(table, _COLUMNS, rows)


def _chunks(entries: bytes, bits: int) -> Iterator[tuple[int, bytes]]:
    """This is the hottest loop of a sync, so it runs in C."""
    mask = (1 << bits) - 1
    if bits <= 8:
        lows: Iterable[int] = entries[::_ENTRY].translate(bytes(n & mask for n in range(256)))
    else:
        lows = map(mask.__and__, _numbers(entries))
    parts: dict[int, array[int]] = defaultdict(partial(array, "Q"))
    deque(map(array.append, map(parts.__getitem__, lows), array("Q", entries)), maxlen=0)
    for low, part in parts.items():
        yield _node(low, bits), part.tobytes()


def segments_with(database: HubDatabase, digest: bytes) -> set[tuple[int, int]]:
    """The gateway and the id of each."""
    prefix = digest[:PREFIX]
    nodes = [_node(int.from_bytes(prefix, "little"), bits) for bits in _LEVEL_BITS]
    sql = "SELECT gateway, entries FROM address_chunks"
    sql += " WHERE node = ANY ($1::int[]) AND position($2::bytea IN entries) > 0"
    found = set()
    for gateway, entries in database.all(sql, (nodes, prefix)):
        at = -1
        while (at := entries.find(prefix, at + 1)) >= 0:
            if at % _ENTRY == 0:
                found.add((gateway, int.from_bytes(entries[at + PREFIX : at + _ENTRY], "little")))
    return found


def findable_entries(database: HubDatabase, gateway: int) -> Iterator[bytes]:
    """The chunks whose entries a lookup would find."""
    sql = "SELECT node, entries FROM address_chunks WHERE gateway = $1"
    for node, data in database.each(sql, (gateway,)):
        bits = node.bit_length() - 1
        whole = bits in _LEVEL_BITS and len(data) % _ENTRY == 0
        if whole and {entry & (1 << bits) - 1 for entry in _numbers(data)} == {node ^ 1 << bits}:
            yield data


def checksums(chunks: Iterable[bytes], sums: dict[int, int]) -> None:
    """Adds up the prefixes of each segment."""
    for chunk in chunks:
        for entry in _numbers(chunk):
            sums[entry >> 32] = sums.get(entry >> 32, 0) + (entry & 0xFFFFFFFF)
