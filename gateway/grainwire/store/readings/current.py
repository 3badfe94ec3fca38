"""What a sensor reads now, which is not always its reading with the latest time."""

from collections import defaultdict
from contextlib import closing
from itertools import islice

from ...times import now_ms
from .sensor import Reading, Sensor
from .series import Series

AHEAD_MS = 60_000  # two sound clocks differ by less
_SEARCHED = 200  # readings, for one of a certain subject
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


def by_subject(series: Series, sensors: list[Sensor]) -> dict[Key, list[Reading]]:
    """For an id that has had several subjects, the current reading of each."""
    last_ms: dict[Key, dict[str, int]] = defaultdict(dict)
    for stay in series.stays():
        known, subject = last_ms[stay.sensor.key], stay.sensor.subject
        known[subject] = max(known.get(subject, 0), stay.last_ms)
    found: dict[Key, list[Reading]] = defaultdict(list)
    for sensor in (one for one in sensors if len(last_ms[one.key]) > 1):
        for subject, time_ms in sorted(last_ms[sensor.key].items()):
            until_ms = min(time_ms + 1, now_ms() + AHEAD_MS)
            with closing(series.readings(sensor, None, until_ms, newest=True)) as earlier:
                its = (one for one in islice(earlier, _SEARCHED) if one.sensor.subject == subject)
                found[sensor.key] += islice(its, 1)
    return found
