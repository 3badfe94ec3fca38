"""Tiers, which follow from the grains alone.

An observation is long-term once a gist names it, and archived once only the gist is left.
"""

from collections.abc import Sequence

from ..database import Database
from ..grains import DERIVES
from .rows import NAMESPACE, PARTS, Entry
from .where import COLUMNS, digest_of, entry_from

_HAS_GIST = (
    f"EXISTS (SELECT 1 FROM links l CROSS JOIN memories g ON g.id = l.grain * {PARTS}"
    f" WHERE l.target = m.address AND l.kind = {DERIVES} AND g.kind = 'gist')"
)
_IS_OURS = f"(SELECT namespace FROM grains WHERE id = m.id / {PARTS}) = '{NAMESPACE}'"
_IS_EVIDENCE = (
    "EXISTS (SELECT 1 FROM links l CROSS JOIN grains c ON c.id = l.grain"
    f" WHERE l.target = m.address AND c.namespace IS NOT '{NAMESPACE}')"
)
_IS_UNEXTRACTED = "EXISTS (SELECT 1 FROM memory_jobs WHERE job = 'extract' AND id = m.id)"
_A_QUERY = 500


class Tiers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def long_term(self, addresses: Sequence[str]) -> dict[str, bool]:
        """For those that are stored observations."""
        found: dict[str, bool] = {}
        for start in range(0, len(addresses), _A_QUERY):
            digests = list(map(digest_of, addresses[start : start + _A_QUERY]))
            sql = (
                f"SELECT m.address, {_HAS_GIST} FROM grains o CROSS JOIN memories m"
                f" ON m.id = o.id * {PARTS} WHERE o.address IN ({', '.join('?' * len(digests))})"
            )
            found |= {digest.hex(): bool(has) for digest, has in self._database.all(sql, digests)}
        return found

    def are_short_term(self, addresses: Sequence[str]) -> bool:
        tiers = self.long_term(addresses)
        return len(tiers) == len(addresses) and not any(tiers.values())

    def observations(
        self, long_term: bool, before: float | None, episode: str | None, after: int, count: int
    ) -> dict[int, Entry]:
        """The memory's own that have a place, by id, from the one above `after`."""
        index, test, value = "NOT INDEXED", "time < ?", before
        if episode:
            index, test = "INDEXED BY memories_by_episode", "episode = ?"
        sql = (
            f"SELECT id, {COLUMNS} FROM memories m {index} WHERE id > ? AND kind = 'observation'"
            f" AND {test} AND frame IS NOT NULL AND {_HAS_GIST} = ? AND {_IS_OURS}"
            " ORDER BY id LIMIT ?"
        )
        values = (after, digest_of(episode) if episode else value, long_term, count)
        return {row[0]: entry_from(row[1:]) for row in self._database.all(sql, values)}

    def archivable(
        self, before: float, spare_unextracted: bool, after: int, count: int
    ) -> dict[int, str]:
        """The addresses of long-term observations that only the memory's own grains cite."""
        sql = (
            "SELECT id, address FROM memories m NOT INDEXED WHERE id > ? AND kind = 'observation'"
            f" AND time < ? AND {_HAS_GIST} AND {_IS_OURS} AND NOT {_IS_EVIDENCE}"
            f" AND NOT (? AND {_IS_UNEXTRACTED}) ORDER BY id LIMIT ?"
        )
        rows = self._database.all(sql, (after, before, spare_unextracted, count))
        return {row_id: digest.hex() for row_id, digest in rows}

    def mentions(self, word: str, at_most: int) -> int:
        """How many entries have a word, by which a gist knows what is rare."""
        sql = "SELECT count(*) FROM (SELECT 1 FROM memory_words(?) LIMIT ?)"
        return int(self._database.one(sql, (f'"{word}"', at_most)))

    def count(self, long_term: bool | None) -> int:
        sql = "SELECT count(*) FROM memories m WHERE kind = 'observation'"
        if long_term is None:
            return int(self._database.one(sql))
        return int(self._database.one(f"{sql} AND {_HAS_GIST} = ?", (long_term,)))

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
