"""What is kept of each hour whose readings retention has removed."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...times import HOUR_MS
from ..database import DamagedError
from ..readings.sensor import Sensor
from ..readings.tally import Rollup, Tally, join
from .connection import LocalDatabase
from .summaries import ROLLUP_CHECKSUM, ROLLUP_IS_SOUND

_ROW = f"SELECT {ROLLUP_IS_SOUND}, hour_ms, count, minimum, maximum, total, detail FROM rollups"
_OF_SENSOR = "device IN (SELECT id FROM devices WHERE name = ?) AND observer_id = ? AND unit = ?"
_ONE = "device = ? AND observer_id = ? AND channel = ? AND unit = ? AND hour_ms = ?"
_DETAILED = (*Tally._fields[:2], "minimum_ms", "maximum_ms", *Tally._fields[10:])


class Rollups:
    def __init__(self, database: LocalDatabase) -> None:
        self._database = database

    def of(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Rollup]:
        sql = f"{_ROW} WHERE {_OF_SENSOR} AND channel = ? AND hour_ms >= ? AND hour_ms < ?"
        for is_sound, *row in self._all(sql, *sensor.key, channel, since, until):
            if is_sound:
                yield _opened(row)
            else:
                self._database.skips.add("a row of rollups")

    def extent(self, sensor: Sensor) -> list[int]:
        sql = f"SELECT min(hour_ms), max(hour_ms) + {HOUR_MS} FROM rollups WHERE {_OF_SENSOR}"
        return [end for row in self._all(sql, *sensor.key) for end in row if isinstance(end, int)]

    def add(self, device: bytes, sensor: Sensor, channel: str, parts: Iterable[Rollup]) -> None:
        """Inside a transaction. An hour whose row is damaged stays so, for `verify` to name."""
        hours: dict[int, Rollup] = {}
        for part in parts:
            hours[part.hour_ms] = (
                _joined(hours[part.hour_ms], part) if part.hour_ms in hours else part
            )
        database = self._database
        for hour_ms, hour in hours.items():
            key = (device, sensor.observer_id, channel, sensor.unit, hour_ms)
            known = database.all(f"{_ROW} WHERE {_ONE}", key)
            if known and not known[0][0]:
                continue
            tally, *rest = (_joined(_opened(known[0][1:]), hour) if known else hour)[1:]
            detail: dict[str, object] = {}
            detail |= {"tally": tally and [getattr(tally, name) for name in _DETAILED]}
            detail |= dict(zip(Rollup._fields[2:], rest, strict=True)) if any(rest) else {}
            numbers = (tally.minimum, tally.total, tally.maximum, tally.size) if tally else (0,) * 4
            database.run(
                "REPLACE INTO rollups VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)",
                (*key, *numbers, json.dumps(detail, separators=(",", ":"))),
            )
            database.run(f"UPDATE rollups SET checksum = {ROLLUP_CHECKSUM} WHERE {_ONE}", key)

    def _all(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._database.all(sql, values)
        except DamagedError:
            self._database.skips.add("some of rollups")
            return []


def _opened(row: Sequence[Any]) -> Rollup:
    """An older row has only its numbers. Their times are then taken to be the hour's start."""
    hour_ms, size, minimum, maximum, total, text = row
    detail = json.loads(text or "{}")
    tally = Tally(hour_ms, hour_ms, size, minimum, maximum, total, hour_ms, None, hour_ms, None)
    tally = tally._replace(**dict(zip(_DETAILED, detail.pop("tally", None) or (), strict=False)))
    return Rollup(hour_ms, tally if size else None, **{"states": {}} | detail)


def _joined(one: Rollup, other: Rollup) -> Rollup:
    tally = join(one.tally, other.tally) if one.tally and other.tally else one.tally or other.tally
    states = dict(Counter(one.states) + Counter(other.states))
    return Rollup(one.hour_ms, tally, states, one.changes + other.changes, one.size + other.size)
