"""The readings that reach the hub from now on, from any gateway, but for imported history."""

from ...oms.grain import read_trusted
from ..devices import COPIED, IMPORTED
from ..readings.segment import last_of
from ..readings.sensor import Reading, reading_of, readings_in, renamed
from ..readings.series import Feed
from .connection import HubDatabase
from .segment_rows import PIECE, Piece
from .series import COUNTED, HubSource

_PROGRESS = "SELECT gateway, segments, changes FROM progress"
_NEW_SEGMENTS = (
    f"SELECT {PIECE} FROM segments s JOIN shapes h ON h.id = s.shape"
    " WHERE s.gateway = $1 AND s.id > $2 AND s.id <= $3 AND s.count > 0 ORDER BY s.id"
)
_NEW_GRAINS = (
    "SELECT change, blob FROM grains WHERE gateway = $1 AND change > $2 AND change <= $3"
    f" AND {COUNTED} AND device IS NULL AND state IS NULL ORDER BY change"
)
_SEGMENTS_A_STEP = 256


class HubFeed(Feed):
    def __init__(self, database: HubDatabase, source: HubSource) -> None:
        self._database = database
        self._source = source
        with database.snapshot():
            rows = database.all(_PROGRESS)
            self._segments = {gateway: segments for gateway, segments, _ in rows}
            self._changes = {gateway: changes for gateway, _, changes in rows}
            # A gateway sends its journal's readings again once it has sealed them.
            self._given = {
                (shape, stamp): last
                for shape, stamp, last in database.all(
                    "SELECT shape, stamp, max(last_seq) FROM segments WHERE seal IS NULL"
                    " GROUP BY gateway, shape, stamp"
                )
            }
        self._turn = 0

    def poll(self, limit: int = 10_000, *, last_only: bool = False) -> list[Reading]:
        """Gateways take turns to go first, so that one's backlog holds up no other."""
        found: list[Reading] = []
        with self._database.snapshot():
            shares = self._database.all(f"{_PROGRESS} ORDER BY gateway")
            self._turn = (self._turn + 1) % len(shares)
            for gateway, segments, changes in shares[self._turn :] + shares[: self._turn]:
                while len(found) < limit and self._segments.setdefault(gateway, 0) < segments:
                    self._read_segments(gateway, segments, found, limit, last_only)
                while len(found) < limit and self._changes.setdefault(gateway, 0) < changes:
                    found += self._whole(gateway, min(changes, self._changes[gateway] + limit))
        return found

    def _read_segments(
        self, gateway: int, newest: int, found: list[Reading], limit: int, last_only: bool
    ) -> None:
        after = self._segments[gateway]
        end = min(newest, after + _SEGMENTS_A_STEP)
        devices: dict[str | None, str | None] = {}
        for piece in map(Piece.of, self._database.each(_NEW_SEGMENTS, (gateway, after, end))):
            if len(found) >= limit:
                return
            self._segments[gateway] = piece.id
            for reading in self._new_in(piece, last_only):
                if (name := reading.sensor.device) not in devices:
                    devices[name] = self._source.device_at(gateway, reading.sensor)
                found.append(renamed(reading, devices[name]))
        self._segments[gateway] = end

    def _new_in(self, piece: Piece, last_only: bool) -> list[Reading]:
        if piece.boot.startswith(IMPORTED.hex()) or piece.sealed.device.startswith(COPIED):
            return []
        _, _, shape, stamp, segment = piece.stored(piece.counted())
        given = self._given.get(key := (piece.shape_id, piece.sealed.stamp), -1)
        new = segment.pick([at for at, number in enumerate(segment.sequences) if number > given])
        if not (stamp and len(new)):
            return []
        self._given[key] = max(new.sequences)
        return list(readings_in(shape, stamp, last_of(new) if last_only else new))

    def _whole(self, gateway: int, end: int) -> list[Reading]:
        rows = self._database.all(_NEW_GRAINS, (gateway, self._changes[gateway], end))
        self._changes[gateway] = end
        readings = list(filter(None, (reading_of(read_trusted(blob)) for _, blob in rows)))
        sensors = {reading.sensor for reading in readings}
        devices = {sensor: self._source.device_at(gateway, sensor) for sensor in sensors}
        return [renamed(reading, devices[reading.sensor]) for reading in readings]
