"""While a run is under way, every reading is held against its robot's limits, and its step's."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from ..oms.errors import GrainwireError
from ..store.breaches import breach_grain
from ..store.criteria import Criterion
from ..store.devices import Device
from ..store.filter import Filter
from ..store.following import Intake
from ..store.limits import Gauge, Limit, Limits, limits_of
from ..store.opening import own_folder
from ..store.readings.sensor import Reading
from ..store.sqlite import arrivals
from ..times import now_ms
from . import run_log
from .catching_up import CatchUp
from .interruption import Cause, Effect, Interruption
from .logbook import Logbook
from .rules import binds_robot
from .run_log import StoredRun

_logger = logging.getLogger(__name__)


class Watch:
    """It lasts from step to step, so no reading falls between two. The first breach ends the run.

    Devices' readings come in the intake's thread. The log's lock guards all that is here.
    """

    def __init__(self, log: Logbook, run: StoredRun, *, heeds_rules: bool) -> None:
        self._log, self._run, self._heeds_rules = log, run, heeds_rules
        self._since_ms = now_ms()
        with log.reading() as storage:
            self._folder = own_folder(storage, "a robot works on a data folder of its own")
            self._last_row = arrivals.last_row(self._folder)
            self._cause = run_log.fault_of(storage, run)
        self._limits = Limits(self._folder)
        self._held: list[Limit] = []  # by the step under way
        self._met: set[Limit] = set()  # those that a reading has been held against
        self._step: Interruption | None = None
        self._intake: Intake | None = None
        self._culprit: Device | None = None

    def close(self) -> None:
        if self._intake:
            self._intake.close()
            self._intake.join()

    @contextmanager
    def over(self, step: Interruption) -> Iterator[None]:
        with self._log.alone():
            self._step = step
        try:
            yield
        finally:
            with self._log.alone():
                self._step, self._held = None, []

    def hold(self, criteria: list[Criterion]) -> None:
        self.look()  # what the host has observed so far is not held to them
        with self._log.alone():
            self._held += limits_of(criteria, now_ms())
        self.look()

    def look(self) -> Cause | None:
        """For new rules, and at what the host has observed."""
        with self._log.alone():
            if self._step and not self._cause:
                try:
                    self._look()
                except (GrainwireError, OSError) as error:
                    self._fail(f"its readings cannot be watched: {error}")
            return self._cause if self._step else None

    def finish_step(self) -> list[str]:
        """Wait for what was read during the step. Returns the devices that left that in doubt."""
        assert self._step
        catch_up, doubted = CatchUp(self._folder.path), []
        if not self._step.poll() and self._intake:
            devices = self._devices(self._binding(), even_unknown=True)
            while catch_up.ask(devices) and not self._step.poll():
                devices = self._devices(self._binding())
            self._intake.read_commits()
            doubted = [one for one in self._devices(self._binding()) if catch_up.lack(one)]
            if not self._step.poll():
                self._doubt_conditions(catch_up)
        for device in doubted if not self._cause else ():
            said = "the rules were not held against all readings of %s: %s"
            _logger.warning(said, device.name, catch_up.lack(device))
        return [] if self._cause else [device.name for device in doubted]

    def await_evidence(self) -> None:
        """A live reading that broke a limit is not yet stored. A rollback waits little for that."""
        CatchUp(self._folder.path).ask(filter(None, [self._culprit]))

    def _look(self) -> None:
        with self._log.reading():
            if self._heeds_rules or self._held:  # a damaged rule must not stop a rollback
                self._limits.refresh()
            has_limits = bool(self._binding())
            readings = arrivals.observed_after(self._folder, self._last_row) if has_limits else []
            self._last_row = arrivals.last_row(self._folder)
        if has_limits and self._intake is None:
            self._intake = Intake(self._folder.path, Filter(), True, self._take_from_devices)
        if self._intake and self._intake.failure:
            raise GrainwireError(str(self._intake.failure))
        self._take(readings)

    def _binding(self) -> list[Limit]:
        rules = self._limits.in_force if self._heeds_rules else []
        return [one for one in rules if binds_robot(self._log, one.subject)] + self._held

    def _take_from_devices(self, readings: list[Reading]) -> None:
        self._take([reading for reading in readings if reading.sensor.device])

    def _take(self, readings: list[Reading]) -> None:
        with self._log.alone():
            self._since_ms = min(self._since_ms, now_ms())  # the clock may have gone back
            own = [one for one in readings if one.time_ms >= self._since_ms]
            if self._cause or not own:
                return
            with self._log.reading():
                measured = list(self._limits.measured(self._binding(), own))
            for gauge, reading, value in measured:
                self._met.add(gauge.limit)
                if value is not None:
                    self._trip(gauge, reading, value)
                    break

    def _trip(self, gauge: Gauge, reading: Reading, value: str) -> None:
        """The step is told first, since a write may take long."""
        breach = breach_grain(gauge, reading, value, self._folder.keys.gateway)
        self._culprit = self._limits.device_of(gauge.sensor)
        cause = self._fail(breach.fields["content"], breach.address)
        with self._log.writing() as storage:
            storage.writing.put(breach)
            run_log.note_fault(self._log, self._run, cause)

    def _fail(self, reason: str, *evidence: str) -> Cause:
        with self._log.alone():
            self._cause = self._cause or Cause(reason, Effect.FAULT, evidence)
            if self._step:
                self._step.interrupt(self._cause)
            return self._cause

    def _devices(self, limits: list[Limit], *, even_unknown: bool = False) -> list[Device]:
        """Those that they are on. A sensor's very first reading could come from any."""
        with self._log.reading() as storage:
            gauges = self._gauges(limits)
            if even_unknown and set(limits) - {gauge.limit for gauge in gauges}:
                return storage.devices.all()
            found = filter(None, (self._limits.device_of(gauge.sensor) for gauge in gauges))
            return list({device.id: device for device in found}.values())

    def _gauges(self, limits: list[Limit]) -> list[Gauge]:
        with self._log.reading() as storage:
            return [
                gauge
                for sensor in storage.series.sensors()
                for gauge in self._limits.gauges(limits, sensor, self._limits.device_of(sensor))
            ]

    def _doubt_conditions(self, catch_up: CatchUp) -> None:
        """A step has asked for its own to hold, so it fails where that cannot be known."""
        for limit in self._held:
            if not (limit in self._met or self._gauges([limit])):
                self._fail(f"unknown: {limit} (no sensor that fits it has reported)")
            for device in filter(catch_up.lack, self._devices([limit])):
                self._fail(f"unknown: {limit} ({device.name}: {catch_up.lack(device)})")
