"""The readings that any process commits from now on, but for imported history."""

from collections import defaultdict
from functools import cache

from ...oms.upgrade import stamp_text
from ..devices import COPIED, IMPORTED
from ..readings.segment import Segment, Stored, last_of
from ..readings.sensor import Reading, reading_of, readings_in
from ..readings.series import Feed
from .connection import LocalDatabase
from .grains import LocalGrains
from .readings import LocalSegments

_BOOT = "hex(b.device) || hex(b.id) || b.life"  # a removed device's rows are used again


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
            self._old = dict(database.all(f"SELECT {_BOOT}, next_seq FROM boots b"))
            waiting = "waiting JOIN boots b ON row = boot GROUP BY 1"
            self._old |= dict(database.all(f"SELECT {_BOOT}, min(first_seq) FROM {waiting}"))
            self._last_row = self._row_reached()
        self._next: dict[tuple[str, bytes, str], int] = {}  # by boot, shape and stamp
        # Once it is resumed: for each boot, the very numbers that the journal has given.
        self._given: dict[str, set[int]] | None = None

    @property
    def position(self) -> dict[str, int]:
        """For `resume`. The journal has no lasting ids, so it counts from the last seal."""
        return {table: self._after[table] for table in ("segments", "grains")}

    def resume(self, position: dict[str, int]) -> None:
        """Go on from a position, and from here on repeat a reading rather than miss one.

        It repeats what was not sealed at that position, and a segment that is sealed anew.
        """
        self._after = position | {"journal": 0}
        self._given, self._old = defaultdict(set), {}

    def poll(self, limit: int = 10_000, *, last_only: bool = False) -> list[Reading]:
        found: list[Reading] = []
        database = self._database
        with database.snapshot():
            if self._row_reached() != self._last_row:  # it was removed, and its id is free again
                self._after["journal"] = 0
            if (sealed := database.last_id("segments")) > self._after["segments"]:
                self._after["journal"] = 0  # sealing empties it, and its ids start again
                if not self._read("segments", found, limit, last_only):
                    return found
                self._after["segments"] = sealed
                if self._given:
                    self._given.clear()
            if self._read("journal", found, limit, last_only):
                self._read_grains(found, limit)
            self._last_row = self._row_reached()
        return found

    def _row_reached(self) -> object:
        sql = "SELECT substr(prefixes, 1, 8) FROM journal WHERE id = ?"
        return self._database.one(sql, (self._after["journal"],))

    def _read(self, table: str, found: list[Reading], limit: int, last_only: bool) -> bool:
        """Whether it came to the table's end."""
        several = "last_boot" if table == "segments" else "last_shape"
        sql = (
            f"SELECT s.id, {several} IS NULL, last_seq, boot, sample, text FROM {table} s LEFT JOIN"
            " shapes ON shapes.id = shape LEFT JOIN stamps ON stamps.id = stamp"
            " WHERE s.id > ? ORDER BY s.id"
        )
        name_of = cache(self._boot_name)
        for row_id, is_one, last, boot, *labels in self._database.each(sql, (self._after[table],)):
            if len(found) >= limit:
                return False
            self._after[table] = row_id
            if is_one and not ((name := name_of(boot)) and last >= self._first(name, *labels)):
                continue
            for stored in self._segments.numbered(table, row_id):
                assert stored.stamp
                if (name := name_of(stored.boot)) and (new := self._new(name, stored, table)):
                    new = last_of(new) if last_only else new
                    found += readings_in(stored.shape, stored.stamp, new)
        return True

    def _boot_name(self, row: int) -> str | None:
        """None for an import's."""
        sql = f"SELECT {_BOOT} FROM boots b WHERE row = ?"
        sql += " AND instr(b.id, ?) != 1 AND instr(b.device, ?) != 1"
        name: str | None = self._database.one(sql, (row, IMPORTED, COPIED))
        return name

    def _first(self, boot: str, sample: bytes, stamp: str) -> int:
        """The lowest number that has not been given."""
        return self._next.get((boot, sample, stamp), self._old.get(boot, 0))

    def _new(self, boot: str, stored: Stored, table: str) -> Segment:
        assert stored.stamp
        key, numbers = (
            (boot, stored.shape.sample, stamp_text(stored.stamp)),
            stored.segment.sequences,
        )
        first = self._first(*key)
        places = [at for at, number in enumerate(numbers) if number >= first]
        if self._given is None:
            self._next[key] = max(first, max(numbers) + 1)
        else:
            places = [at for at in places if numbers[at] not in self._given[boot]]
            self._given[boot].update(numbers if table == "journal" else ())
        return stored.segment.pick(places)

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
