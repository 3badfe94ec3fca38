"""The rows that a damaged store or a backup still has, by the columns of today's tables."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ....oms.shape import shape_of
from ....oms.upgrade import parse_stamp
from ...audit import AuditEntry
from ...damage import UNREADABLE
from ...grains import StoredState
from ...readings.bundle import Owner, is_bundle, pieces_in, segment_from
from ...remains import KeptEntry, KeptGrain, KeptSegment, Remains
from ...replication import Sealed
from ..connection import LocalDatabase
from ..segment_rows import TABLES
from .pages import Pages, Record

Columns = dict[str, Any]

_TYPES = {"INTEGER": (int,), "REAL": (int, float), "TEXT": (str,), "BLOB": (bytes,)}
_ADDED = 3  # a row of an older version lacks at most so many columns, at its end


class _Column(NamedTuple):
    name: str
    types: tuple[type, ...]
    is_needed: bool


class Layout(NamedTuple):
    """The columns of a table or an index, in the order in which a page holds them."""

    name: str
    columns: list[_Column]
    has_rowids: bool
    rowid: str | None  # the column that stands for it

    @classmethod
    def of(cls, database: LocalDatabase, table: str) -> "Layout":
        sql = database.one("SELECT sql FROM sqlite_master WHERE name = ?", (table,))
        has_rowids = "WITHOUT ROWID" not in sql
        rows = database.all(f"PRAGMA table_info({table})")
        if not has_rowids:
            rows.sort(key=lambda row: (not row[5], row[5]))  # the key comes first
        columns = [_Column(row[1], _TYPES.get(row[2], (object,)), bool(row[3])) for row in rows]
        keys = (row[1] for row in rows if row[5] and row[2] == "INTEGER" and has_rowids)
        return cls(table, columns, has_rowids, next(keys, None))

    def unique_index(self, *names: str) -> "Layout":
        named = {column.name: column._replace(is_needed=True) for column in self.columns}
        columns = [named[name] for name in (*names, self.rowid or "")]
        return Layout(f"sqlite_autoindex_{self.name}_1", columns, False, None)

    def row(self, record: Record) -> Columns | None:
        """None if it cannot be one of this table's."""
        lacking = len(self.columns) - len(record.values)
        if not 0 <= lacking <= _ADDED:
            return None
        row = {}
        for column, value in zip(self.columns, record.values + [None] * lacking, strict=True):
            if column.name == self.rowid:
                if value is not None:
                    return None
                value = record.rowid
            elif not (not column.is_needed if value is None else isinstance(value, column.types)):
                return None
            row[column.name] = value
        return row


class Labels:
    """Every copy of each shape and stamp: a table's, its index's and a backup's may differ."""

    def __init__(self) -> None:
        self.shapes: dict[int, list[tuple[bytes, bytes]]] = defaultdict(list)
        self.stamps: dict[int | None, list[str]] = defaultdict(list, {None: [""]})

    def gather(self, remains: "FileRemains") -> None:
        for row in remains.rows_twice("shapes", "device", "sample"):
            if (shape := (row["device"], row["sample"])) not in self.shapes[row["id"]]:
                with suppress(*UNREADABLE):
                    shape_of(row["sample"])
                    self.shapes[row["id"]].append(shape)
        for row in remains.rows_twice("stamps", "text"):
            if row["text"] not in self.stamps[row["id"]]:
                with suppress(*UNREADABLE):
                    parse_stamp(row["text"])
                    self.stamps[row["id"]].append(row["text"])


class FileRemains(Remains):
    """What a file's trees lead to, or else its stray pages, whose rows may be stale."""

    def __init__(
        self, pages: Pages, schema: LocalDatabase, labels: Labels, *, strays: bool
    ) -> None:
        self.version = pages.version
        self._is_strays = strays
        self._pages = pages
        self._schema = schema
        self._labels = labels
        self._hurt: set[str] = set()
        labels.gather(self)

    def rows(self, table: str) -> Iterator[Columns]:
        return self._rows(Layout.of(self._schema, table))

    def rows_twice(self, table: str, *unique: str) -> Iterator[Columns]:
        """From the table, and then from its unique index, which has only those columns."""
        layout = Layout.of(self._schema, table)
        yield from self._rows(layout)
        yield from self._rows(layout.unique_index(*unique))

    def is_hurt(self, table: str) -> bool:
        """Once its rows have been read: whether any are known to be missing."""
        return table in self._hurt

    def entries(self) -> Iterator[KeptEntry]:
        for row in self.rows("audit"):
            entry = AuditEntry._make(row[name] for name in AuditEntry._fields)
            yield KeptEntry(entry, row["hash"], row["signature"])

    def segments(self, seals: Collection[bytes]) -> Iterator[KeptSegment]:
        for table in TABLES:
            for row in self.rows(table):
                if is_bundle(row["data"]):
                    yield from self._unbundled(row["prefixes"], row["data"])
                    continue
                owner = (row["shape"], row["boot"], row["stamp"])
                forms = self._forms(row.get("salt"), owner, row["prefixes"], row["data"])
                yield KeptSegment(row["id"] if table == "segments" else None, forms)

    def _unbundled(self, prefixes: bytes, data: bytes) -> Iterator[KeptSegment]:
        with suppress(*UNREADABLE):
            for owner, *kept in pieces_in(prefixes, data):
                with suppress(*UNREADABLE):
                    part = segment_from(*kept)
                    yield KeptSegment(
                        None, self._forms(None, owner, part.prefixes, part.to_bytes())
                    )

    def _forms(self, salt: bytes | None, owner: Owner, *kept: bytes) -> list[Sealed]:
        return [
            Sealed(salt, *shape, stamp, owner[1], *kept)
            for shape in self._labels.shapes.get(owner[0], ())
            for stamp in self._labels.stamps.get(owner[2], ())
        ]

    def grains(self, puts: Collection[bytes]) -> Iterator[KeptGrain]:
        for row in self.rows("grains"):
            state = StoredState._make(row[name] for name in StoredState._fields)
            yield KeptGrain._make([*(row[name] for name in KeptGrain._fields[:-1]), state])

    def _rows(self, layout: Layout) -> Iterator[Columns]:
        if self._is_strays:
            pages = self._pages.strays(layout.has_rowids)
        else:
            pages, is_whole = self._pages.tree(layout.name, layout.has_rowids)
            if not is_whole:
                self._hurt.add(layout.name)
        for record in self._pages.records(pages):
            if row := record and layout.row(record):
                yield row
            else:
                self._hurt.add(layout.name)
