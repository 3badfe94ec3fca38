"""Safety rules' limits: which sensors they are on, and whether a reading breaks one.

A limit is met only if it is met under two calibrations: the present one, and the one that stood
when its rule came. So a calibration can tighten it, but only a change of the rule loosens it.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ..oms.errors import GrainwireError
from ..times import now_ms
from .criteria import Criterion, criteria_of, is_within_arc
from .devices import Device
from .grains import Row
from .readings.corrections import CALIBRATION, Correction, Course
from .readings.kinds import ANGLE, full_turn
from .readings.lens import Lens
from .readings.sensor import Reading, Sensor, number
from .sqlite import arrivals
from .sqlite.folder import DataFolder
from .storage import Storage

_REFRESH_S = 10  # for what only time changes, such as a rule's `valid_from`


def rules_that_bind(storage: Storage, now: int) -> list[Row]:
    """Valid by their own terms. A clock that went back does not put one off."""

    def is_valid(row: Row) -> bool:
        start, end = (row.grain.fields.get(name) for name in ("valid_from", "valid_to"))
        too_soon = type(start) is int and start > max(now, row.stored_ms)
        return not (too_soon or (type(end) is int and end <= now))

    return list(filter(is_valid, storage.guard.rules(now)))


class Limit(NamedTuple):
    """A rule's criteria on one metric, or a step's own."""

    criteria: tuple[Criterion, ...]
    since_ms: int
    rule: str | None = None  # its address
    text: str = ""
    subject: str = ""

    def __str__(self) -> str:
        return " and ".join(map(str, self.criteria))

    def channels_of(self, sensor: Sensor, device: Device | None) -> list[str]:
        """Every one that fits. A device that has been renamed keeps the limits of its old name."""
        one, name = self.criteria[0], sensor.observer_id
        if (
            one.device not in (None, *(device.names if device else ()))
            or one.measurement_ns not in (None, sensor.namespace)
            or (one.unit and sensor.unit and one.unit != sensor.unit)
        ):
            return []
        return [
            channel
            for channel in sensor.channels
            if one.metric in (name, f"{name}.{channel}", channel or sensor.subject)
        ]


def limits_of(criteria: Iterable[Criterion], since_ms: int, *rule: str) -> list[Limit]:
    alike = defaultdict(list)
    for one in criteria:
        alike[one.metric, one.device, one.measurement_ns, one.unit].append(one)
    return [Limit(tuple(own), since_ms, *rule) for own in alike.values()]


def _limits_in(rule: Row) -> list[Limit]:
    """One that is not valid cannot be removed, so it must not stop the others."""
    fields, criteria = rule.grain.fields, []
    listed = fields.get("criteria_structured")
    for one in listed if isinstance(listed, list) else ():
        with suppress(GrainwireError):
            criteria += criteria_of(one) if isinstance(one, dict) else []
    words = (str(fields.get(name, "")) for name in ("object", "subject"))
    return limits_of(criteria, rule.stored_ms, rule.grain.address, *words)


class Gauge(NamedTuple):
    """A limit on one channel of one sensor."""

    limit: Limit
    sensor: Sensor
    channel: str
    turn: float | None  # of an angle
    course: Course  # its calibrations as they are now
    first: Correction | None  # the one that stood when the rule came

    def breaking_value(self, reading: Reading) -> str | None:
        """Of one as it is stored. A discard or a valid range hides nothing from a limit."""
        text = reading.texts.get(self.channel)
        if text is None or reading.time_ms < self.limit.since_ms <= now_ms():
            return None
        present = self.course.at(reading.time_ms)
        for calibration in (present, self.first) if self.limit.rule else (present,):
            value = calibration.applied(text) if calibration and number(text) is not None else text
            if not self._admits(value):
                return value
        return None

    def _admits(self, value: str) -> bool:
        criteria = list(self.limit.criteria)
        within = is_within_arc(criteria, value, self.turn) if self.turn else None
        return (
            all(one.is_met_by(value) is not False for one in criteria) if within is None else within
        )


class Limits:
    """Those of the rules in force. Each call reads within the caller's snapshot."""

    def __init__(self, folder: DataFolder) -> None:
        self.in_force: list[Limit] = []
        self.edition = 0  # rises whenever they may have changed
        self._folder = folder
        self._lens: Lens | None = None
        self._last_row, self._read_s = 0, 0.0
        self._calibrations: dict[str | None, list[Correction]] = {}  # by rule; now, under None
        self._gauges: dict[tuple[Limit, Sensor, bytes | None], list[Gauge]] = {}
        self._devices: dict[str | None, Device] = {}

    def refresh(self) -> None:
        """It is quick where nothing can have changed."""
        folder = self._folder
        lens, last_row = folder.lens(), arrivals.last_row(folder)
        is_due = lens is not self._lens or time.monotonic() - self._read_s >= _REFRESH_S
        if is_due or arrivals.has_facts_after(folder, self._last_row):
            rules = rules_that_bind(folder, now_ms())
            self.in_force = [limit for rule in rules for limit in _limits_in(rule)]
            moments: dict[str | None, Row | None] = {rule.grain.address: rule for rule in rules}
            self._calibrations = {
                name: [c for c in arrivals.corrections_at(folder, row) if c.action == CALIBRATION]
                for name, row in (moments | {None: None}).items()
            }
            self._devices = {d.name: d for d in folder.devices.all() if d.revoked_ms is None}
            self._lens, self._read_s, self._gauges = lens, time.monotonic(), {}
            self.edition += 1
        self._last_row = last_row

    def device_of(self, sensor: Sensor) -> Device | None:
        """By its present name. None for the host, and for a device that no longer speaks."""
        return self._devices.get(sensor.device)

    def gauges(self, limits: Iterable[Limit], sensor: Sensor, device: Device | None) -> list[Gauge]:
        found = []
        for limit in limits:
            if (key := (limit, sensor, device.id if device else None)) not in self._gauges:
                channels = limit.channels_of(sensor, device)
                self._gauges[key] = [self._gauge(limit, sensor, device, one) for one in channels]
            found += self._gauges[key]
        return found

    def measured(
        self, limits: list[Limit], readings: Iterable[Reading]
    ) -> Iterator[tuple[Gauge, Reading, str | None]]:
        """Each reading, as it is stored, at each gauge, with its value if that breaks the limit."""
        known: dict[tuple[Sensor, str], list[Gauge]] = {}
        for reading in readings if limits else ():
            if (key := (reading.sensor, reading.boot)) not in known:
                sensor = self._folder.lens().named(reading).sensor
                known[key] = self.gauges(limits, sensor, self.device_of(sensor))
            for gauge in known[key]:
                yield gauge, reading, gauge.breaking_value(reading)

    def _gauge(self, limit: Limit, sensor: Sensor, device: Device | None, channel: str) -> Gauge:
        def course(rule: str | None) -> Course:
            named = (device.id.hex() if device else "", sensor.observer_id)
            own = (one for one in self._calibrations[rule] if (one.device, one.sensor) == named)
            return Course([one for one in own if one.unit in (None, sensor.unit)], channel, None)

        is_angle = self._folder.lens().sensor(sensor).kind == ANGLE
        turn = full_turn(sensor.unit) if is_angle else None
        first = course(limit.rule).at(limit.since_ms)
        return Gauge(limit, sensor, channel, turn, course(None), first)
