"""Where each sensor has been, kept up to date by reading only what is new."""

from ...oms.shape import shape_of
from ...oms.upgrade import parse_stamp
from ..database import Database
from .sensor import Stay, joined_stays, parse_placing, parse_sensor, sensor_of, stamp_placing

_NAMED = "JOIN shapes s ON s.id = shape JOIN devices d ON d.id = s.device"
_END = "(SELECT {}(time_ms) FROM samples WHERE sensor = id)"


class Stays:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._sealed: int | None = None
        self._journal = 0
        self._of_segments: list[Stay] = []

    def all(self) -> list[Stay]:
        """Inside a snapshot."""
        database = self._database
        sealed = database.last_id("segments")
        if sealed != self._sealed:
            self._sealed, self._journal = sealed, 0
            sql = f"SELECT name, sample, placing, first_ms, last_ms FROM stays {_NAMED}"
            self._of_segments = [
                Stay(sensor_of(name, shape_of(sample)), *parse_placing(placing), first, last)
                for name, sample, placing, first, last in database.all(sql)
            ]
        if (newest := database.one("SELECT max(id) FROM journal") or 0) > self._journal:
            self._of_segments = joined_stays(self._of_segments + self._journalled(self._journal))
            self._journal = newest
        sql = f"SELECT described, placing, {_END.format('min')}, {_END.format('max')} FROM sensors"
        whole = [
            Stay(parse_sensor(described), *parse_placing(placing), first, last)
            for described, placing, first, last in database.all(sql)
        ]
        return joined_stays(self._of_segments + whole) if whole else list(self._of_segments)

    def _journalled(self, after: int) -> list[Stay]:
        sql = (
            f"SELECT name, sample, text, min(first_ms), max(last_ms) FROM journal j {_NAMED}"
            " JOIN stamps ON stamps.id = stamp WHERE j.id > ? GROUP BY shape, stamp"
        )
        return [
            Stay(sensor_of(name, shape_of(sample)), *stamp_placing(parse_stamp(text)), first, last)
            for name, sample, text, first, last in self._database.all(sql, (after,))
        ]
