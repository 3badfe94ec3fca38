"""The readings that any process commits from now on, but for imported history."""

from typing import TYPE_CHECKING

from ..boots import IMPORTED
from .sensor import Reading, reading_of, readings_in
from .source import last_of

if TYPE_CHECKING:
    from ..folder import DataFolder


class Feed:
    def __init__(self, folder: "DataFolder") -> None:
        self._folder = folder
        database = folder.database
        with database.snapshot():
            # For each table, the last row that has been seen.
            self._after = {
                "segments": database.last_id("segments"),
                "journal": database.one("SELECT max(id) FROM journal") or 0,
                "grains": database.one("SELECT max(id) FROM grains") or 0,
            }
            # Sealing moves readings, so those already given are known by their numbers.
            self._old = dict(database.all("SELECT row, next_seq FROM boots"))
            self._old |= dict(database.all("SELECT boot, min(first_seq) FROM waiting GROUP BY 1"))
        self._next: dict[tuple[int, int, int], int] = {}

    def poll(self, limit: int = 10_000, *, last_only: bool = False) -> list[Reading]:
        """What is new, a sensor's in the order of arrival. Past about `limit`, the rest waits.

        With `last_only`, each stored run of a sensor gives just its last reading.
        """
        found: list[Reading] = []
        database = self._folder.database
        with database.snapshot():
            if (sealed := database.last_id("segments")) > self._after["segments"]:
                self._after["journal"] = 0  # sealing empties it, and its ids start again
                if not self._read("segments", found, limit, last_only):
                    return found
                self._after["segments"] = sealed
            if self._read("journal", found, limit, last_only):
                self._read_grains(found, limit)
        return found

    def _read(self, table: str, found: list[Reading], limit: int, last_only: bool) -> bool:
        """Whether it came to the table's end."""
        sql = (
            f"SELECT s.id, last_seq, boot, shape, stamp FROM {table} s CROSS JOIN boots b"
            " ON row = boot WHERE s.id > ? AND substr(b.id, 1, ?) != ? ORDER BY s.id"
        )
        asked = (self._after[table], len(IMPORTED), IMPORTED)
        for row_id, last, *owner in self._folder.database.each(sql, asked):
            if len(found) >= limit:
                return False
            self._after[table] = row_id
            first = self._next.get(key := tuple(owner), self._old.get(owner[0], 0))
            if last < first:
                continue
            self._next[key] = last + 1
            for stored in self._folder.readings.load(table, "s.id = ?", row_id):
                assert stored.stamp
                numbers = stored.segment.sequences
                new = stored.segment.pick([i for i, n in enumerate(numbers) if n >= first])
                found += readings_in(stored.shape, stored.stamp, last_of(new) if last_only else new)
        return True

    def _read_grains(self, found: list[Reading], limit: int) -> None:
        """The host's own sensors. A board's reading as a whole grain is an old one."""
        sql = (
            "SELECT id, type = 'observation' AND device IS NULL AND key_id IS NULL"
            " AND NOT is_source FROM grains WHERE id > ? ORDER BY id LIMIT ?"
        )
        for row_id, likely in self._folder.database.all(sql, (self._after["grains"], limit)):
            self._after["grains"] = row_id
            if likely:
                rows = self._folder.grains.select("id = ?", row_id)
                found += filter(None, [reading_of(row.grain) for row in rows])
