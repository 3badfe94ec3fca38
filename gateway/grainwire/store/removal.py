"""Taking readings out of their segments. Their rollups and any that are cited stay behind."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..oms.upgrade import digests
from .addresses import entries_of
from .readings import Stored
from .segment import PREFIX
from .series.reader import HOUR_MS, cut
from .series.sensor import numbers, sensor_of, slots

if TYPE_CHECKING:
    from .folder import DataFolder

_CHUNKS_A_STEP = 32


class Removal:
    def __init__(self, folder: "DataFolder") -> None:
        self._folder = folder

    def extract(self, digest: bytes) -> list[bytes]:
        """Remove one reading, and return its board's grain and its upgraded one."""
        folder = self._folder
        if folder.lookup.grain(digest) is None:
            return []
        folder.readings.compact()
        for stored, index in folder.lookup.places(digest):
            if stored.stamp:
                segment = stored.segment
                one, rest = segment.cut(index, index + 1), segment.cut(0, index)
                rest.extend(segment.cut(index + 1, len(segment)))
                sql = "SELECT shape, boot, stamp FROM segments WHERE id = ?"
                (owner,) = folder.database.all(sql, (stored.id,))
                self._drop(stored, 1)
                if len(rest):
                    folder.addresses.add(
                        entries_of(folder.readings.seal(owner, rest), rest.prefixes)
                    )
                return one.originals(stored.shape) + one.upgraded(stored.shape, stored.stamp)
        return []

    def expire(self, segment_id: int) -> int:
        """Inside a transaction. Returns how many readings left the store."""
        folder = self._folder
        while cited := self._first_cited(segment_id):
            # Extracting one reading files the rest as a new segment.
            last = len(next(folder.readings.load("segments", "s.id = ?", segment_id)).segment) == 1
            folder.writing.row(cited.hex())
            if last:
                return 0
            segment_id = folder.database.one("SELECT max(id) FROM segments")
        for stored in folder.readings.load("segments", "s.id = ?", segment_id):
            self._roll_up(stored)
            self._drop(stored, len(stored.segment))
            return len(stored.segment)
        return 0

    def sweep(self) -> Iterator[int]:
        """Drop the index entries of segments that are gone, a small transaction at each step."""
        database = self._folder.database
        with database.snapshot():
            kept = {row_id for (row_id,) in database.each("SELECT id FROM segments")}
            newest = database.last_id("segments")
        after: int | None = 0
        while after is not None:
            with database.transaction():
                after = self._folder.addresses.sweep(after, _CHUNKS_A_STEP, kept, newest)
            yield 0

    def rollups(self, device: str | None, observer_id: str | None) -> Iterator[dict[str, Any]]:
        names = (
            "device",
            "observer_id",
            "channel",
            "unit",
            "hour",
            "minimum",
            "mean",
            "maximum",
            "count",
        )
        sql = (
            "SELECT name, observer_id, channel, unit, hour_ms, minimum, total / count, maximum,"
            " count FROM rollups JOIN devices ON id = device"
            " WHERE (?1 IS NULL OR name = ?1) AND (?2 IS NULL OR observer_id = ?2)"
            " ORDER BY 5, 1, 2, 3"
        )
        for row in self._folder.database.each(sql, (device, observer_id)):
            yield dict(zip(names, row, strict=True))

    def _first_cited(self, segment_id: int) -> bytes | None:
        """An address in the segment that some grain names."""
        database = self._folder.database
        if not database.one("SELECT 1 FROM links LIMIT 1"):
            return None
        for stored in self._folder.readings.load("segments", "s.id = ?", segment_id):
            assert stored.stamp
            prefixes = stored.segment.prefixes
            for at in range(0, len(prefixes), PREFIX):
                start = prefixes[at : at + PREFIX]
                sql = "SELECT DISTINCT target FROM links WHERE target BETWEEN ? AND ?"
                for (target,) in database.all(sql, (start, start + b"\xff" * 28)):
                    one = stored.segment.cut(at // (2 * PREFIX), at // (2 * PREFIX) + 1)
                    both = digests(
                        one.originals(stored.shape) + one.upgraded(stored.shape, stored.stamp)
                    )
                    if target in both and not self._folder.grains.find(target.hex()):
                        return both[1]
        return None

    def _roll_up(self, stored: Stored) -> None:
        unit, segment = sensor_of(None, stored.shape).unit, stored.segment
        device = self._folder.boots.get(stored.boot).device
        for channel, slot in slots(stored.shape).items():
            for bucket in cut(numbers(segment.times, segment.columns[slot])):
                hour = bucket.first_ms - bucket.first_ms % HOUR_MS
                summary = (bucket.minimum, bucket.total, bucket.maximum, bucket.size)
                self._folder.database.run(
                    "INSERT INTO rollups VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)"
                    " ON CONFLICT (device, observer_id, channel, unit, hour_ms) DO UPDATE SET"
                    " minimum = min(minimum, ?6), total = total + ?7, maximum = max(maximum, ?8),"
                    " count = count + ?9",
                    (device, stored.shape.observer_id, channel, unit, hour, *summary),
                )

    def _drop(self, stored: Stored, count: int) -> None:
        database = self._folder.database
        database.run("DELETE FROM segments WHERE id = ?", (stored.id,))
        sql = "UPDATE boots SET stored = stored - ?1, removed = removed + ?1 WHERE row = ?2"
        database.run(sql, (count, stored.boot))
        self._folder.audit.append("expire", f"segment {stored.id}")
