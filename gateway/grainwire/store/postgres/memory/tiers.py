"""The tiers of the fleet's observations. What a gateway archives after a sync stays on the hub."""

from collections.abc import Sequence

from ...memory.entries import GIST, NAMESPACE, OBSERVATION, PARTS, Entry, digest_of
from ...memory.index import Tiers
from ..connection import HubDatabase
from .filing import unpacked

_SOURCES = (
    "SELECT unnest(derives) AS address FROM grains WHERE subject = 'memory' AND id IN"
    f" (SELECT id / {PARTS} FROM memories WHERE kind = '{GIST}')"
)
_OBSERVATIONS = f"FROM memories m WHERE kind = '{OBSERVATION}'"


def _tier(long_term: bool) -> str:
    has_gist = f"EXISTS (SELECT FROM ({_SOURCES}) s WHERE s.address = m.address)"
    return has_gist if long_term else f"NOT {has_gist}"


class HubTiers(Tiers):
    def __init__(self, database: HubDatabase) -> None:
        self._database = database

    def long_term(self, addresses: Sequence[str]) -> dict[str, bool]:
        database, digests = self._database, list(map(digest_of, addresses))
        if not digests:
            return {}
        sql = "SELECT id, derives FROM grains WHERE derives && $1::bytea[]"
        deriving = dict(database.all(sql, (digests,)))
        sql = f"SELECT id FROM memories WHERE kind = '{GIST}' AND id = ANY ($1::bigint[])"
        gists = database.all(sql, ([row_id * PARTS for row_id in deriving],))
        named = {source for (row_id,) in gists for source in deriving[row_id // PARTS]}
        sql = "SELECT address FROM memories WHERE address = ANY ($1::bytea[])"
        return {digest.hex(): digest in named for (digest,) in database.all(sql, (digests,))}

    def observations(
        self, long_term: bool, before: float | None, episode: str | None, after: int, count: int
    ) -> dict[int, Entry]:
        rows = self._database.all(
            f"SELECT * FROM (SELECT DISTINCT ON (address) id, entry {_OBSERVATIONS}"
            f" AND {'episode = $1' if episode else 'time < $1'} AND frame IS NOT NULL"
            f" AND {_tier(long_term)} AND id / {PARTS} IN (SELECT id FROM grains"
            f" WHERE namespace = '{NAMESPACE}') ORDER BY address, id) once"
            " WHERE id > $2 ORDER BY id LIMIT $3",
            (episode or before, after, count),
        )
        return {row_id: unpacked(entry) for row_id, entry in rows}

    def count(self, long_term: bool | None) -> int:
        test = "true" if long_term is None else _tier(long_term)
        return int(self._database.one(f"SELECT count(DISTINCT address) {_OBSERVATIONS} AND {test}"))

    def count_archived(self, episode: str | None = None) -> int:
        sources = f"{_SOURCES[:-1]} AND ($1::text IS NULL OR episode = $1))"
        sql = (
            f"SELECT count(DISTINCT address) FROM ({sources}) s"
            " WHERE NOT EXISTS (SELECT FROM grains WHERE address = s.address)"
        )
        return int(self._database.one(sql, (episode,)))
