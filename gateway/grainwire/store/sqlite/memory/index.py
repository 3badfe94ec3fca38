"""The memory's index in a data folder's SQLite database."""

import math
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from ...grains import address_range
from ...memory.entries import BODY, ENTITY, OBSERVATION, PARTS, POSES, Entry
from ...memory.index import Area, Extent, Match, MemoryIndex, Model, Order, Query, Supplied, Wanted
from ...words import folded
from ..connection import LocalDatabase
from .filing import Filing
from .tiers import LocalTiers
from .where import COLUMNS, Clause, box, entry_from, indexed_part, squared_distance, where
from .writer import LocalWriter

if TYPE_CHECKING:
    from ...memory.scoring import Vector
    from .ranking import Ranking
    from .vectors import LocalVectors

_FEW = 1000  # rows that are quicker to read through than to choose another index for
_CACHE_KB = 24_000  # so that a bulk commit's index pages are written once
_FIRST_RADIUS = 1.0
_ORDERS = {
    "newest": "until DESC, id DESC",
    "oldest": "until, id",
    "added": "id DESC",
    "spread": "id",
}


class LocalMemory(MemoryIndex):
    def __init__(self, database: LocalDatabase, writer: LocalWriter) -> None:
        database.run(f"PRAGMA cache_size = -{_CACHE_KB}")
        self._database = database
        self.writer = self._writer = writer
        self.tiers = LocalTiers(database)
        self._filing = Filing(database)

    @cached_property
    def vectors(self) -> "LocalVectors":
        from .vectors import LocalVectors  # it brings numpy, which only a search needs

        return LocalVectors(self._database)

    @cached_property
    def _ranking(self) -> "Ranking":
        from .ranking import Ranking

        return Ranking(self._database, self.vectors)

    def refresh(self) -> None:
        self._writer.recover()
        self._filing.catch_up(self._writer.last_stored)

    def entries(self, wanted: Wanted, order: Order, count: int) -> list[Entry]:
        if order == "nearest":
            found = [
                (area.distance(entry.point), entry)
                for kind in wanted.kinds
                for area in wanted.near
                for entry in self._nearest(kind, wanted, area, count)
            ]
            return [entry for _, entry in sorted(found, key=lambda pair: pair[0])[:count]]
        entries = [e for kind in wanted.kinds for e in self._listed(kind, wanted, order, count)]
        if len(wanted.kinds) > 1 and order in ("newest", "oldest"):
            entries.sort(key=lambda entry: entry.until, reverse=order == "newest")
        return entries[:count]

    def ranked(self, query: Query, wanted: Wanted, count: int) -> list[Match]:
        with self._database.snapshot():
            return self._ranking.ranked(query, wanted, count)

    def extent(self, wanted: Wanted) -> Extent:
        parts = []
        for kind in wanted.kinds:
            index, (sql, values) = where(kind, wanted)
            first = "until" if kind == OBSERVATION else "time"
            select = f"SELECT count(*), min({first}), max(until) FROM memories {index} WHERE {sql}"
            parts += [row for row in self._database.all(select, values) if row[0]]
        if not parts:
            return Extent(0, None, None)
        sizes, firsts, lasts = zip(*parts, strict=True)
        return Extent(sum(sizes), min(firsts), max(lasts))

    def frames(self) -> list[str]:
        tests = (f"kind = '{kind}'" for kind in (OBSERVATION, "gist", ENTITY, POSES))
        return sorted({name for test in tests for name in self._distinct("frame", test)})

    def body_layers(self) -> list[str]:
        return self._distinct("layer", f"label = '{BODY}'")

    def citing(self, prefix: str, count: int) -> list[Entry]:
        sql = (
            f"SELECT {', '.join(f'm.{name}' for name in Entry._fields)} FROM links"
            f" CROSS JOIN memories m ON m.id = grain * {PARTS} WHERE target BETWEEN ? AND ? LIMIT ?"
        )
        return list(map(entry_from, self._database.all(sql, (*address_range(prefix), count))))

    def model(self) -> Model | None:
        return self.vectors.model()

    def supplied(self, address: str) -> list[Supplied]:
        return self.vectors.supplied(address)

    def sample(self) -> "tuple[str, Vector] | None":
        return self.vectors.sample()

    def _distinct(self, column: str, test: str) -> list[str]:
        """One step along an index for each value."""
        sql = f"SELECT min({column}) FROM memories WHERE {test} AND {column} > ?"
        found = [""]
        while name := self._database.one(sql, found[-1:]):
            found.append(name)
        return found[1:]

    def _listed(self, kind: str, wanted: Wanted, order: Order, count: int) -> list[Entry]:
        index, (sql, values) = where(kind, wanted)
        if order == "added" and kind == OBSERVATION and self._is_many(kind, wanted):
            index = "NOT INDEXED"
        elif order == "spread":
            # A multiplicative hash, since a plain stride would fall in step with a patrol.
            share = count / max(1, self.extent(replace(wanted, kinds=(kind,))).size)
            sql += f" AND (id / {PARTS} * 40503 + id % {PARTS} * 977) % 65537 < ?"
            values.append(65537 * share)
        elif len(wanted.near) == 1 and not wanted.reach:
            around, more = box(wanted.near[0])
            if not self._exceeds("", (f"kind = ? AND {around}", [kind, *more]), 8 * _FEW):
                index = "INDEXED BY memories_by_place"
                sql, values = f"{around} AND {sql}", more + values
        select = f"FROM memories {index} WHERE {sql} ORDER BY {_ORDERS[order]}"
        if wanted.containing is None:
            rows = self._database.all(f"SELECT {COLUMNS} {select} LIMIT ?", [*values, count])
            return list(map(entry_from, rows))
        part = folded(wanted.containing)
        with closing(self._database.each(f"SELECT {COLUMNS} {select}", values)) as every:  # type: ignore[type-var]
            return list(islice((entry_from(r) for r in every if part in folded(r[2])), count))

    def _nearest(self, kind: str, wanted: Wanted, area: Area, count: int) -> list[Entry]:
        """Searches a small area first, so that a crowded place costs no more than a quiet one."""
        distance, more = squared_distance(area)
        narrowed = wanted.episode is not None or (wanted.after, wanted.before) != (None, None)
        by_place = not (wanted.reach or (narrowed and not self._is_many(kind, wanted)))
        radius = _FIRST_RADIUS if by_place else math.inf
        while True:
            part = area._replace(radius=min(radius, area.radius))
            index, (sql, values) = where(kind, replace(wanted, near=(part,)))
            if by_place:
                index, (around, first) = "INDEXED BY memories_by_place", box(part)
                sql, values = f"{around} AND {sql}", first + values
            order = f"ORDER BY {distance}, id DESC"
            rows = self._database.all(
                f"SELECT {COLUMNS} FROM memories WHERE id IN"
                f" (SELECT id FROM memories {index} WHERE {sql} {order} LIMIT ?) {order}",
                [*values, *more, count, *more],
            )
            if len(rows) == count or part.radius == area.radius:
                return list(map(entry_from, rows))
            radius = radius * 3 if radius < 1000 else math.inf

    def _is_many(self, kind: str, wanted: Wanted) -> bool:
        return self._exceeds(*indexed_part(kind, wanted), _FEW)

    def _exceeds(self, index: str, clause: Clause, count: int) -> bool:
        sql = f"SELECT 1 FROM memories {index} WHERE {clause[0]} LIMIT 1 OFFSET {count}"
        return bool(self._database.one(sql, clause[1]))
