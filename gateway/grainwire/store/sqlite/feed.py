"""The readings that any process commits from now on, but for imported history."""

from ..devices import IMPORTED
from ..readings.segment import last_of
from ..readings.sensor import Reading, reading_of, readings_in
from ..readings.series import Feed
from .connection import LocalDatabase
from .grains import LocalGrains
from .readings import LocalSegments


class LocalFeed(Feed):
    def __init__(
        self, database: LocalDatabase, segments: LocalSegments, grains: LocalGrains
    ) -> None:
        self._database = database
        self._segments = segments
        self._grains = grains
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
        found: list[Reading] = []
        database = self._database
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
        for row_id, last, *owner in self._database.each(sql, asked):
            if len(found) >= limit:
                return False
            self._after[table] = row_id
            first = self._next.get(key := tuple(owner), self._old.get(owner[0], 0))
            if last < first:
                continue
            self._next[key] = last + 1
            for stored in self._segments.numbered(table, row_id):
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
        for row_id, likely in self._database.all(sql, (self._after["grains"], limit)):
            self._after["grains"] = row_id
            if likely and (row := self._grains.if_sound(row_id)):
                found += filter(None, [reading_of(row.grain)])
