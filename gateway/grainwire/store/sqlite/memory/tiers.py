"""The tiers of a gateway's observations, which follow from its grains alone."""

from collections.abc import Sequence

from ...grains import DERIVES
from ...memory.entries import NAMESPACE, PARTS, Entry, digest_of
from ...memory.index import Tiers
from ..connection import LocalDatabase
from .where import COLUMNS, entry_from

HAS_GIST = (
    f"EXISTS (SELECT 1 FROM links l CROSS JOIN memories g ON g.id = l.grain * {PARTS}"
    f" WHERE l.target = m.address AND l.kind = {DERIVES} AND g.kind = 'gist')"
)
IS_OURS = f"(SELECT namespace FROM grains WHERE id = m.id / {PARTS}) = '{NAMESPACE}'"
_A_QUERY = 500


class LocalTiers(Tiers):
    def __init__(self, database: LocalDatabase) -> None:
        self._database = database

    def count(self, long_term: bool | None) -> int:
        sql = "SELECT count(*) FROM memories m WHERE kind = 'observation'"
        if long_term is None:
            return int(self._database.one(sql))
        return int(self._database.one(f"{sql} AND {HAS_GIST} = ?", (long_term,)))

    def count_archived(self, episode: str | None = None) -> int:
        sql = (
            f"SELECT count(DISTINCT target) FROM memories g"
            f" CROSS JOIN links l ON l.grain = g.id / {PARTS}"
            f" WHERE g.kind = 'gist' AND l.kind = {DERIVES}"
            " AND NOT EXISTS (SELECT 1 FROM grains WHERE address = target)"
        )
        if episode:
            return int(self._database.one(f"{sql} AND g.episode = ?", (digest_of(episode),)))
        return int(self._database.one(sql))

    def long_term(self, addresses: Sequence[str]) -> dict[str, bool]:
        found: dict[str, bool] = {}
        for start in range(0, len(addresses), _A_QUERY):
            digests = list(map(digest_of, addresses[start : start + _A_QUERY]))
            sql = (
                f"SELECT m.address, {HAS_GIST} FROM grains o CROSS JOIN memories m"
                f" ON m.id = o.id * {PARTS} WHERE o.address IN ({', '.join('?' * len(digests))})"
            )
            found |= {digest.hex(): bool(has) for digest, has in self._database.all(sql, digests)}
        return found

    def observations(
        self, long_term: bool, before: float | None, episode: str | None, after: int, count: int
    ) -> dict[int, Entry]:
        index, test, value = "NOT INDEXED", "time < ?", before
        if episode:
            index, test = "INDEXED BY memories_by_episode", "episode = ?"
        sql = (
            f"SELECT id, {COLUMNS} FROM memories m {index} WHERE id > ? AND kind = 'observation'"
            f" AND {test} AND frame IS NOT NULL AND {HAS_GIST} = ? AND {IS_OURS}"
            " ORDER BY id LIMIT ?"
        )
        values = (after, digest_of(episode) if episode else value, long_term, count)
        return {row[0]: entry_from(row[1:]) for row in self._database.all(sql, values)}
