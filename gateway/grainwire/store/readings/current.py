"""What a sensor reads now, which is not always its reading with the latest time."""

from contextlib import closing

from ...times import now_ms
from .sensor import Reading, Sensor
from .series import Series

AHEAD_MS = 60_000  # two sound clocks differ by less
Key = tuple[str, str, str]


def current(series: Series, sensors: list[Sensor]) -> dict[Key, Reading]:
    """A reading that is dated ahead counts only while its sensor has no other."""
    found = {reading.sensor.key: reading for reading in series.latest_of(sensors)}
    until_ms = now_ms() + AHEAD_MS
    for sensor in sensors:
        if (latest := found.get(sensor.key)) and latest.time_ms >= until_ms:
            with closing(series.readings(sensor, None, until_ms, newest=True)) as earlier:
                found[sensor.key] = next(earlier, latest)
    return found
