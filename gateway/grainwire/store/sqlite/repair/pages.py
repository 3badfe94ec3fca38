"""Reading rows straight from the pages of a SQLite file that SQLite itself gives up on.

SQLite finds a row only through every page above it, and through the schema on the first pages. So
one lost page can hide any number of sound ones. Here those are found too, as strays: pages that
hold rows, that no tree leads to, and that are not free.

The format is at https://www.sqlite.org/fileformat2.html.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

MAGIC = b"SQLite format 3\0"
_PAGE = 4096  # every store has SQLite's default
_FILE_HEADER = 100
_FREE_LIST_AT, _VERSION_AT = 32, 60
_INDEX_BRANCH, _TABLE_BRANCH, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_KINDS = {True: (_TABLE_BRANCH, _TABLE_LEAF), False: (_INDEX_BRANCH, _INDEX_LEAF)}
_INTEGER_SIZES = (0, 1, 2, 3, 4, 6, 8)
_FLOAT, _ZERO, _ONE, _FIRST_BLOB = 7, 8, 9, 12
_BROKEN = (ValueError, IndexError, struct.error)


class Record(NamedTuple):
    rowid: int | None  # None in an index, or in a table without row ids
    values: list[Any]


class Tree(NamedTuple):
    pages: list[int]  # in the order of their keys, each branch before its children
    is_whole: bool


class Pages:
    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self._count = -(-path.stat().st_size // _PAGE)
        self._header = self._page(1)[:_FILE_HEADER]

    def close(self) -> None:
        self._file.close()

    @property
    def version(self) -> int:
        """0 where the header is lost."""
        is_there = self._header.startswith(MAGIC)
        return _number(self._header, _VERSION_AT) if is_there else 0

    def tree(self, name: str, has_rowids: bool) -> Tree:
        root = self._roots.get(name)
        return self._walk(root, has_rowids) if root else Tree([], False)

    def strays(self, has_rowids: bool) -> list[int]:
        return [page for page, kind in self._strays if kind in _KINDS[has_rowids]]

    def records(self, pages: list[int]) -> Iterator[Record | None]:
        """None for each that cannot be read."""
        for number in pages:
            page = self._page(number)
            kind, cells, _ = _cells(page, number)
            for at in cells if kind != _TABLE_BRANCH else ():
                try:
                    yield self._record(page, at, kind)
                except _BROKEN:
                    yield None

    @cached_property
    def _roots(self) -> dict[str, int]:
        schema = self._walk(1, True)
        roots = self._named_in(schema.pages)
        if not schema.is_whole:
            leaves = [n for n in range(2, self._count + 1) if self._page(n)[0] == _TABLE_LEAF]
            likely = [n for n in leaves if b"CREATE " in self._page(n) and n not in self._free]
            roots = self._named_in(likely) | roots
        return roots

    def _named_in(self, pages: list[int]) -> dict[str, int]:
        rows = (record.values for record in self.records(pages) if record)
        named = (row for row in rows if len(row) == 5 and row[0] in ("table", "index"))
        return {row[1]: row[3] for row in named if isinstance(row[3], int)}

    @cached_property
    def _free(self) -> set[int]:
        free: set[int] = set()
        trunk = _number(self._header, _FREE_LIST_AT)
        with suppress(struct.error):
            while 0 < trunk <= self._count and trunk not in free:
                page = self._page(trunk)
                free.update(struct.unpack_from(f">{_number(page, 4)}I", page, 8), [trunk])
                trunk = _number(page, 0)
        return free

    @cached_property
    def _strays(self) -> list[tuple[int, int]]:
        """Each with its kind. Any other sort of page starts with a zero."""
        known = set(self._free)
        for root in (1, *self._roots.values()):
            known.update(self._walk(root, True).pages, self._walk(root, False).pages)
        return [(n, self._page(n)[0]) for n in range(2, self._count + 1) if n not in known]

    def _walk(self, root: int, has_rowids: bool) -> Tree:
        found: dict[int, None] = {}
        is_whole, due = True, [root]
        while due:
            page = self._page(number := due.pop())
            kind, cells, last_child = _cells(page, number)
            if kind not in _KINDS[has_rowids] or number in found:
                is_whole = False
                continue
            found[number] = None
            if kind in (_TABLE_BRANCH, _INDEX_BRANCH):
                due += [last_child, *(_number(page, at) for at in reversed(cells))]
        return Tree(list(found), is_whole)

    def _page(self, number: int) -> bytes:
        """Zeros where the file has ended, or the disk cannot read it."""
        with suppress(OSError):
            if 0 < number <= self._count:
                self._file.seek((number - 1) * _PAGE)
                return self._file.read(_PAGE).ljust(_PAGE, b"\0")
        return bytes(_PAGE)

    def _record(self, page: bytes, at: int, kind: int) -> Record:
        size, at = _varint(page, at + 4 * (kind == _INDEX_BRANCH))
        rowid, at = _varint(page, at) if kind == _TABLE_LEAF else (None, at)
        if size > self._count * _PAGE:
            raise ValueError("it is longer than its file")
        here = _local_size(size, kind)
        payload = bytearray(page[at : at + here])
        following = _number(page, at + here)
        while len(payload) < size:
            if not 1 < following <= self._count:
                raise ValueError("its overflow has an end too soon")
            overflow = self._page(following)
            payload += overflow[4 : 4 + size - len(payload)]
            following = _number(overflow, 0)
        return Record(rowid, _values(bytes(payload)))


def _cells(page: bytes, number: int) -> tuple[int, list[int], int]:
    """A page's kind, where each of its cells begins, and a branch's last child."""
    start = _FILE_HEADER if number == 1 else 0
    kind, count = page[start], int.from_bytes(page[start + 3 : start + 5], "big")
    first = start + (12 if kind in (_TABLE_BRANCH, _INDEX_BRANCH) else 8)
    pointers = struct.unpack_from(f">{min(count, (_PAGE - first) // 2)}H", page, first)
    return kind, [at for at in pointers if first < at < _PAGE], _number(page, start + 8)


def _local_size(size: int, kind: int) -> int:
    """How much of a payload lies in its own page."""
    most = _PAGE - 35 if kind == _TABLE_LEAF else (_PAGE - 12) * 64 // 255 - 23
    least = (_PAGE - 12) * 32 // 255 - 23
    filling = least + (size - least) % (_PAGE - 4)
    return size if size <= most else filling if filling <= most else least


def _values(payload: bytes) -> list[Any]:
    start, at = _varint(payload, 0)
    end_of_header = start
    values: list[Any] = []
    while at < end_of_header:
        code, at = _varint(payload, at)
        if code >= _FIRST_BLOB:
            size = (code - _FIRST_BLOB) // 2
            data = payload[start : start + size]
            values.append(data.decode() if code % 2 else data)
        elif code in (_ZERO, _ONE):
            size = 0
            values.append(code - _ZERO)
        elif code == _FLOAT:
            size = 8
            values += struct.unpack_from(">d", payload, start)
        else:
            size = _INTEGER_SIZES[code]
            data = payload[start : start + size]
            values.append(int.from_bytes(data, "big", signed=True) if size else None)
        start += size
    if start != len(payload):
        raise ValueError("its values do not fill it")
    return values


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends. None of ours needs a ninth byte."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 127
        if data[end] < 128:
            return value, end + 1
    raise ValueError("a number has no end")


def _number(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 4], "big")
