"""pgvector's HNSW index, which narrows a search of a large share down to a few hundred entries.

The index lists the nearest in meaning. Any other entry is at most as near as the last of those, so
it is scored only if its words could make up the difference.
"""

import json
import logging
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...database import StoreError
from ...memory.index import Wanted
from ...memory.scoring import UNEMBEDDED
from ..connection import HUB, INDEX_LOCK, HubDatabase, UnreachableError
from ..spread import Ordered

_log = logging.getLogger(__name__)

WORTHWHILE = 5000  # entries of one share; fewer are as quick to score one by one
_WIDEST = 4000  # numbers that the index takes
_SHORTLIST = 60
_EFFORT = 120  # candidates that a walk of the graph keeps
_MOST_LISTED = 1000
_HALF_ERROR = 0.0002  # of a cosine that is taken at 16 bits
_ROUNDING = 1e-9
# Before version 0.8, a scan of the index did not go on until enough had passed the filter.
_CAN_INDEX = r"""EXISTS (
    SELECT FROM pg_extension
    WHERE extname = 'vector' AND regexp_match(extversion, '(\d+)\.(\d+)')::int[] >= '{0,8}'
)"""
_IS_INDEXED = """EXISTS (
    SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    JOIN pg_index ON indexrelid = c.oid AND indisvalid
    WHERE nspname = 'grainwire_' || gateways.id AND relname = 'memories_by_meaning_' || $1::int
)"""
_LEFT_TO_OWNER = (
    "a gateway has too many vectors on the hub to index them during a sync: the hub's owner does"
    " that by running `grainwire hub index`. Until then, a search scores each of them"
)
_WALKING = (
    "SELECT set_config('enable_sort', 'off', true), set_config('hnsw.ef_search', $1, true),"
    " set_config('hnsw.iterative_scan', 'relaxed_order', true)"
)


class Indexing:
    """Gives a share its index once it has enough vectors. A share on a data server gets none.

    A gateway can only ask for a build that shuts out its own writes, so it does while that takes
    seconds. The owner can build one beside them.
    """

    def __init__(self, database: HubDatabase) -> None:
        self._database = database
        self._tried: set[tuple[int, int]] = set()

    def consider(self, gateway: int, tag: str, width: int) -> None:
        database = self._database
        if (gateway, width) in self._tried or not self._is_due(gateway, tag, width):
            return
        try:
            if self._has_over(2 * WORTHWHILE, gateway, "model > $2", ""):  # of any model
                _log.warning(_LEFT_TO_OWNER)
            else:
                with database.transaction():
                    database.lock(gateway)
                    database.run("SELECT index_vectors($1, $2)", (gateway, width))
        except UnreachableError:
            raise
        except StoreError as error:
            _log.warning("the hub's vectors were not indexed, so each is scored: %s", error)
        self._tried.add((gateway, width))

    def catch_up(self) -> Iterator[str]:
        """As the owner, on a connection of its own. It may take minutes, and holds up no sync.

        Yields the name of each gateway whose share it has indexed.
        """
        database = self._database
        if not database.try_lock(INDEX_LOCK):
            raise StoreError("another `grainwire hub index` is at work on this hub")
        # A parallel build needs more shared memory than a container has by default.
        database.run("SET max_parallel_maintenance_workers = 0; SET maintenance_work_mem = '512MB'")
        sql = "SELECT DISTINCT id, name, model FROM gateways JOIN models ON gateway IN (id, $1)"
        for gateway, name, tag in database.all(sql, (HUB,)):
            if self._is_due(gateway, tag, width := int(json.loads(tag)[1])):
                share, index = f"grainwire_{gateway}", f"memories_by_meaning_{width}"
                # A build that was cut leaves an index that is not valid.
                database.run(f"DROP INDEX CONCURRENTLY IF EXISTS {share}.{index}")
                database.run(
                    f"CREATE INDEX CONCURRENTLY {index} ON {share}.memories"
                    f" USING hnsw ((embedding::halfvec({width})) halfvec_ip_ops)"
                    f" WHERE cardinality(embedding) = {width}"
                )
                yield name

    def _is_due(self, gateway: int, tag: str, width: int) -> bool:
        sql = "SELECT 1 FROM gateways WHERE id = $2 AND server IS NULL"
        sql += f" AND {_CAN_INDEX} AND NOT {_IS_INDEXED}"
        lacks_it = width <= _WIDEST and self._database.one(sql, (width, gateway))
        return bool(lacks_it) and self._has_over(WORTHWHILE, gateway, "model = $2", tag)

    def _has_over(self, count: int, gateway: int, test: str, tag: str) -> bool:
        sql = f"SELECT 1 FROM memories WHERE gateway = $1 AND {test} OFFSET {count} LIMIT 1"
        return bool(self._database.one(sql, (gateway, tag)))


class Wording(NamedTuple):
    """The part of a score that comes from words."""

    sql: str
    tests: list[tuple[float, str]]  # each word's weight, and whether an entry has it
    briefest: float  # the most that a short text multiplies the weights by

    def reaching(self, least: float) -> str:
        """A test that the index of words can answer."""
        needed, spare, enough = least / self.briefest, 0.0, []
        if not self.tests or needed > 1:
            return "false"
        for weight, test in sorted(self.tests):  # the lightest do not reach it by themselves
            if (spare := spare + weight) >= needed:
                enough.append(test)
        tests = [test for weight, test in self.tests if 1 - weight < needed]
        tests += [f"({' OR '.join(enough) or 'false'})", f"{self.sql} >= {least!r}"]
        return " AND ".join(tests)


class Meaning(NamedTuple):
    vector: str  # the question's, as a real[]
    embedded: str  # the test for an entry's vector that it can be compared with
    width: int


class Scored(NamedTuple):
    every: Ordered  # by its first key, the score
    chosen: tuple[str, list[Any]]  # a query for those that the filter leaves, and its values
    wording: Wording
    meaning: Meaning | None
    text_weight: float


def narrowed(
    database: HubDatabase, scored: Scored, wanted: Wanted, count: int
) -> tuple[Ordered, float]:
    """Inside a snapshot. The query for those that may score at least so much, as `count` do."""
    listed = max(_SHORTLIST, 2 * count)
    if wanted.layer or wanted.episode or wanted.after or wanted.before or wanted.near:
        # The walk passes over many for each that it lists, and the words find fewer to score.
        listed = max(_SHORTLIST // 2, count + count // 2)
    lists = _shortlists(database, scored, listed)
    if not lists:
        return scored.every, -math.inf
    to_beat = sorted(score for rows in lists.values() for _, _, score in rows)[-count]
    weight, only = scored.text_weight, {}
    for gateway, rows in lists.items():
        ceiling = min(cosine for _, cosine, _ in rows) + _HALF_ERROR
        if (lacking := to_beat - (1 - weight) * ceiling) > 0 and to_beat > 0:
            unembedded = to_beat / (weight + (1 - weight) * UNEMBEDDED)
            least = min(lacking / weight if weight else math.inf, unembedded) - _ROUNDING
            ids = ",".join(str(row_id) for row_id, _, score in rows if score >= to_beat)
            only[gateway] = f"(id = ANY ('{{{ids}}}') OR {scored.wording.reaching(least)})"
    return scored.every._replace(only=only), to_beat


def _shortlists(
    database: HubDatabase, scored: Scored, listed: int
) -> dict[int, list[tuple[int, float, float]]]:
    """Ids, cosines and scores, for each share with an index where the filter leaves many."""
    every, meaning = scored.every, scored.meaning
    if meaning is None or listed > _MOST_LISTED:
        return {}
    half = f"halfvec({meaning.width:d})"
    distance = f"embedding::{half} <#> {meaning.vector}::{half}"
    select = f"SELECT id, -({distance}), {every.keys[0]} {every.source} AND {meaning.embedded}"
    indexed = f"SELECT id FROM gateways WHERE {_CAN_INDEX} AND {_IS_INDEXED}"
    chosen, values = scored.chosen
    shares = [
        gateway
        for (gateway,) in database.all(indexed, (meaning.width,))
        if database.one(f"{chosen} AND gateway = {gateway} OFFSET {WORTHWHILE} LIMIT 1", values)
    ]
    if not shares:
        return {}
    database.run(_WALKING, (str(max(_EFFORT, listed)),))
    nearest = f"ORDER BY {distance} LIMIT {listed}"
    lists = {g: database.all(f"{select} AND gateway = {g} {nearest}", every.values) for g in shares}
    database.run("SET LOCAL enable_sort = on")
    # A walk gives up where few that are near pass the filter.
    return {gateway: rows for gateway, rows in lists.items() if len(rows) == listed}
