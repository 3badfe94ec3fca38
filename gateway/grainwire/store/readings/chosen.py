"""Statistics of less than all of a sensor's readings."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator

from ..filter import Filter
from .sensor import Reading, Sensor
from .series import Numbers
from .tally import Column, Rollup

_OF_A_READING = ("relation", "object", "sync_group", "session_id", "run_id", "user_id", "as_of_ms")


def is_by_sensor(wanted: Filter) -> bool:
    """Whether it takes a sensor's readings in a place all or none, so that summaries can serve."""
    return not wanted.tags and all(getattr(wanted, name) is None for name in _OF_A_READING)


class ChosenReadings(Numbers):
    def __init__(self, readings: Iterable[Reading]) -> None:
        """Oldest first."""
        self._held: dict[tuple[str, str, str], list[Reading]] = defaultdict(list)
        for reading in readings:
            self._held[reading.sensor.key].append(reading)

    def readings(
        self, sensor: Sensor, since: int, until: int, newest: bool
    ) -> Generator[Reading, None, None]:
        held = self._held[sensor.key]
        yield from (r for r in (reversed(held) if newest else held) if since <= r.time_ms < until)

    def columns(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Column]:
        yield Column.of_readings(self.readings(sensor, since, until, False), channel)


class OnlyRollups(ChosenReadings):
    def __init__(self, stored: Numbers) -> None:
        super().__init__(())
        self._stored = stored

    def rolled_up(self, sensor: Sensor, channel: str, since: int, until: int) -> Iterator[Rollup]:
        return self._stored.rolled_up(sensor, channel, since, until)

    def rolled_up_between(self, sensor: Sensor) -> list[int]:
        return self._stored.rolled_up_between(sensor)
