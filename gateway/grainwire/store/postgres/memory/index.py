"""The memory of the whole fleet."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice, starmap
from typing import Any

import numpy as np

from ...grains import Grains, address_range, links
from ...memory.entries import BODY, ENTITY, GIST, MOUNT, OBSERVATION, PARTS, POSES, Entry
from ...memory.index import Area, Extent, Match, MemoryIndex, Model, Order, Query, Supplied, Wanted
from ...memory.scoring import Vector
from ...words import folded
from ..connection import HubDatabase
from ..grain_rows import indexable
from ..names import Robots
from ..series import HubSource, ended
from ..spread import Ordered, Spread, pushed_down
from .filing import gateway_of, start_of, unpacked
from .ranking import Ranking
from .shortlist import narrowed
from .tiers import HubTiers
from .vectors import HubVectors
from .where import Statement

_ORDERS = {  # the keys, and whether they descend
    "newest": (("until", "id"), True),
    "oldest": (("until", "id"), False),
    "added": (("stored_ms", "id"), True),
    "spread": (("id",), False),
}
_A_CHECK = 1000  # entries whose standing one query settles
_ALL = 2**40  # as a count


class HubMemory(MemoryIndex):
    def __init__(self, database: HubDatabase, grains: Grains, source: HubSource) -> None:
        self._database = database
        self._grains = grains
        self._source = source
        self._vectors = HubVectors(database)
        self._ranking = Ranking(database, self._vectors)
        # Only the owner may write in every share.
        has_pgvector = database.one("SELECT to_regtype('vector') IS NOT NULL")
        self._may_embed = database.is_owner and has_pgvector
        self.tiers = HubTiers(database)
        self.writer = None
        self.refresh()

    @property
    def vectors(self) -> HubVectors | None:
        return self._vectors if self._may_embed else None

    def refresh(self) -> None:
        """Gateways file their entries as they sync."""
        self._robots = Robots(self._database)
        self._spread = Spread(self._database)

    def entries(self, wanted: Wanted, order: Order, count: int) -> list[Entry]:
        with self._database.snapshot():
            if order != "nearest":
                return self._listed(wanted, order, None, count)
            found = [
                (area.distance(entry.point), entry)
                for area in wanted.near
                for entry in self._listed(replace(wanted, near=(area,)), order, area, count)
            ]
        return [entry for _, entry in sorted(found, key=lambda pair: pair[0])[:count]]

    def ranked(self, query: Query, wanted: Wanted, count: int) -> list[Match]:
        with self._database.snapshot():
            scored = self._ranking.query(Statement(self._robots), self._spread, query, wanted)
            if scored is None or count < 1:
                return []
            # Twice as many, since another gateway may have ended some.
            asked, least = narrowed(self._database, scored, wanted, 2 * count)
            rows = self._first(asked, count)
            if asked.only and (len(rows) < count or rows[-1][-1] < least):
                rows = self._first(scored.every, count)
        return [
            Match(entry, score, vector and float(np.dot(vector, query.vector)), coverage)  # type: ignore[arg-type]
            for entry, vector, coverage, score in rows
        ]

    def extent(self, wanted: Wanted) -> Extent:
        statement = Statement(self._robots)
        sql = (
            "SELECT count(*), min(first), max(last) FROM (SELECT min(time) AS first,"
            f" max(until) AS last FROM memories WHERE {statement.where(wanted)}"
            f" GROUP BY key, CASE WHEN key IS NULL THEN address END, id % {PARTS}) once"
        )
        return Extent._make(self._database.all(sql, statement.values)[0])

    def frames(self) -> list[str]:
        kinds = ", ".join(f"'{kind}'" for kind in (OBSERVATION, GIST, ENTITY, POSES))
        return self._distinct("frame", f"kind IN ({kinds})")

    def body_layers(self) -> list[str]:
        return self._distinct("layer", f"label = '{BODY}'")

    def citing(self, prefix: str, count: int) -> list[Entry]:
        low, high = address_range(prefix)

        def cites(entry: Entry) -> bool:
            row = self._grains.find(entry.address)
            return row is not None and any(low <= named <= high for _, named in links(row.grain))

        source = "FROM memories WHERE cited @> $1::bigint[]"
        asked = Ordered("entry, id", source, ("id",), False, [[start_of(low)]])
        with self._database.snapshot():
            return [row[0] for row in self._first(asked, count, cites)]

    def model(self) -> Model | None:
        return self._vectors.model()

    def supplied(self, address: str) -> list[Supplied]:
        return self._vectors.supplied(address)

    def sample(self) -> tuple[str, Vector] | None:
        return self._vectors.sample()

    def _listed(self, wanted: Wanted, order: Order, area: Area | None, count: int) -> list[Entry]:
        statement = Statement(self._robots)
        source = f"FROM memories WHERE {statement.where(wanted)}"
        if order == "spread":
            # A multiplicative hash, since a plain stride would fall in step with a patrol.
            share = statement.number(65537 * count / max(1, self.extent(wanted).size))
            source += f" AND (id / {PARTS} % 65537 * 40503 + id % {PARTS} * 977) % 65537 < {share}"
        keys, descending = ((statement.distance(area), "-id"), False) if area else _ORDERS[order]
        asked = Ordered("entry, id", source, keys, descending, statement.values)
        part = folded(wanted.containing or "")
        keep = (lambda entry: part in folded(entry.text)) if part else None
        return [row[0] for row in self._first(asked, count, keep)]

    def _first(
        self, asked: Ordered, count: int, keep: Callable[[Entry], bool] | None = None
    ) -> list[tuple[Any, ...]]:
        """From rows of entry, id and more: `count` that stand, each once, without their ids."""
        if count < 1:
            return []
        limit = 2 * count if keep is None and count < _ALL else None
        while True:
            found: dict[object, tuple[Any, ...]] = {}
            rows, read = self._spread.rows(asked, limit), 0
            while len(found) < count and (step := list(islice(rows, _A_CHECK))):
                read += len(step)
                for entry, row_id, *rest in self._standing(step, keep or bool):
                    found.setdefault((entry.address, entry.key, row_id % PARTS), (entry, *rest))
            if len(found) >= count or limit is None or read < limit:
                return list(found.values())[:count]
            limit *= 8

    def _opened(self, packed: bytes, row_id: int) -> Entry:
        """Under the names that the fleet knows."""
        gateway = gateway_of(row_id)
        entry = self._robots.entry(gateway, unpacked(packed))
        if entry.kind != MOUNT:
            return entry
        name = self._source.mounted(gateway, entry.text)
        return entry._replace(text=name, key=f"{MOUNT}:{name}")

    def _standing(self, found: list[Any], keep: Callable[[Entry], bool]) -> list[Any]:
        """Opened, and without those that another gateway has ended or has a later revision of."""
        opened = [(self._opened(*row[:2]), *row[1:]) for row in found]
        if not (entries := [row[0] for row in opened if keep(row[0])]):
            return []
        database = self._database
        keys = [indexable(key) for row in found if (key := unpacked(row[0]).key) is not None]
        sql = "SELECT address FROM grains WHERE address = ANY ($1) AND ended_ms IS NOT NULL"
        rows = database.all(sql, ([bytes.fromhex(entry.address) for entry in entries],))
        over = {digest.hex() for digest in ended(self._grains, (digest for (digest,) in rows))}
        sql = "SELECT entry, id FROM memories WHERE key = ANY ($1) ORDER BY revision, address"
        rivals = starmap(self._opened, database.all(sql, (keys,)) if keys else ())
        latest = {entry.key: entry.address for entry in rivals}
        stand = {
            e
            for e in entries
            if e.address not in over and (e.key is None or latest[e.key] == e.address)
        }
        return [row for row in opened if row[0] in stand]

    def _distinct(self, column: str, test: str) -> list[str]:
        """One step along an index for each value."""
        database, found = self._database, set()
        with database.snapshot(), pushed_down(database, self._spread.elsewhere):
            for part in self._spread.parts:
                sql, after = f"SELECT entry, id, {column} FROM memories WHERE {test} AND {part}", ""
                step = f"{sql} AND {column} > $1 ORDER BY {column} LIMIT 1"
                first = f"{sql} AND {column} = $1 AND gateway = g.id LIMIT 1"
                while rows := database.all(step, (after,)):
                    if self._robots.is_shared(after := rows[0][2]):
                        each = f"SELECT m.* FROM gateways g, LATERAL ({first}) m"
                        rows = database.all(each, (after,))
                    found |= {getattr(self._opened(*row[:2]), column) for row in rows}
        return sorted(found)
