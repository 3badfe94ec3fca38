"""Criteria against live readings. The latest reading of each metric decides, or nothing does."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from itertools import zip_longest
from typing import Any, NamedTuple

from ..oms.errors import GrainwireError, brief
from ..oms.fields import context_of
from ..store.criteria import Criterion, is_within_arc
from ..store.devices import Device
from ..store.storage import Storage
from ..times import now_ms
from .catching_up import CatchUp
from .interruption import POLL_S, current
from .logbook import Logbook
from .metrics import (
    AHEAD_MS,
    Metric,
    Start,
    UnknownError,
    find_metric,
    next_due_ms,
    readings,
    sensor_groups,
)
from .observations import Observation, measured_ms

Devices = str | Mapping[str, str] | None  # one for every metric, or one for each
Snapshot = Callable[[], AbstractContextManager[object]]

WINDOW_MS = 60_000  # a reading older than this is stale, unless its criterion has a window
_SKEW_MS = 100  # a synced reading dated so long after a moment was taken after it


class Finding(NamedTuple):
    criterion: Criterion
    met: bool | None
    why: str
    reading: Observation | None = None


class Verdict(NamedTuple):
    """Whether criteria are met. It is true only then, and prints why.

    Its state is unknown when:

    - there is no reading within the window, or none since the goal last became active;
    - the latest reading has an unknown time, another unit, or a value that cannot be compared;
    - the board cannot be asked, and by its sensor's own pace a reading is missing;
    - the metric fits several sensors, or the goal has criteria only in words.

    A board that has flushed and then sleeps or stops is judged on what it sent. A sensor that
    reports seldom, or only its changes, has no pace. If its board cannot be asked, a step's verdict
    is unknown, and a goal's rests on the last reading within the window.

    These readings never count: one dated more than two seconds ahead, one from before the host's
    clock went back, a retracted one, and another robot's evidence under the name of a sensor of
    this one. A hub judges on what has been synced.
    """

    findings: tuple[Finding, ...]
    problem: str = "it has no measurable criteria"  # for when there are no findings

    @property
    def state(self) -> str:
        """`met`, `unmet` or `unknown`."""
        results = {finding.met for finding in self.findings}
        return "unmet" if False in results else "met" if results == {True} else "unknown"

    @property
    def evidence(self) -> list[str]:
        """The addresses of the readings that decided it."""
        return list(dict.fromkeys(f.reading.address for f in self.findings if f.reading))

    def __bool__(self) -> bool:
        return self.state == "met"

    def __str__(self) -> str:
        shown = [f for f in self.findings if self or not f.met]
        reasons = "; ".join(f"{f.criterion} ({f.why})" for f in shown)
        return f"{self.state}: {reasons or self.problem}"

    def data(self) -> dict[str, Any]:
        """Return it as a dict."""
        findings = [
            {"criterion": str(f.criterion), "met": f.met, "why": f.why}
            | {"reading": f.reading and f.reading.address}
            for f in self.findings
        ]
        return {"state": self.state, "findings": findings, "evidence": self.evidence}


def several(*arguments: object) -> list[Any]:
    """Each is one thing, many or none. A verdict stands for its readings."""
    found: list[Any] = []
    for given in (one for one in arguments if one is not None):
        is_one = isinstance(given, str | bytes | Mapping) or hasattr(given, "address")
        if isinstance(given, Verdict):
            found += given.evidence
        else:
            found += given if isinstance(given, Iterable) and not is_one else [given]
    return found


def on_devices(criteria: list[Criterion], *choices: Devices) -> list[Criterion]:
    """The first choice to name a device gives it. The ends of a range share their sensor."""
    placed = []
    for one in criteria:
        alike = [one, *(other for other in criteria if other.metric == one.metric)]
        chosen = (d.get(one.metric) if isinstance(d, Mapping) else d for d in choices)
        device = next(filter(None, (*(other.device for other in alike), *chosen)), None)
        namespace = next(filter(None, (other.measurement_ns for other in alike)), None)
        placed.append(one._replace(device=device, measurement_ns=namespace))
    return placed


class Judge:
    """Its verdicts rest on readings up to the moment when it was made, or are unknown.

    So call `catch_up` first. Each other call reads within the caller's snapshot.
    """

    def __init__(self, storage: Storage, criteria: list[Criterion], start: Start) -> None:
        self._storage = storage
        self._criteria = criteria
        self._start = start
        self._metrics: dict[Criterion, Metric | str] = {}
        self._latest: dict[Metric, Observation] = {}
        self._catch_up = CatchUp(storage.path)
        self.takes_what_is_stored = False  # for a record of the past, which nothing acts on
        self.doubts_silence = False  # of a sensor with no pace, whose board cannot be asked

    def catch_up(self, snapshot: Snapshot) -> None:
        """Have the devices send what they hold. The caller must hold no lock on the store."""
        devices = self._devices(snapshot, even_unknown=True)
        while self._catch_up.ask(devices):
            current().check()
            devices = self._devices(snapshot)

    def ask_again(self, snapshot: Snapshot) -> None:
        """Once, for what they have read since."""
        CatchUp(self._storage.path).ask(self._devices(snapshot))

    def now(self) -> Verdict:
        now = now_ms()
        self._latest = {}
        for metric, since in self._sources(now).items():
            if reading := next(self._readings(metric, since, now), None):
                self._latest[metric] = reading
        return self._verdict(now)

    def since(self, first_ms: int) -> Verdict:
        """Met if it was met at any reading from then on that no earlier call has seen."""
        now, arrived = now_ms(), []
        for metric, since in self._sources(now).items():
            for reading in self._readings(metric, since, now):
                if reading == self._latest.get(metric):
                    break
                arrived.append((reading, metric))
                if reading.time_ms < first_ms:
                    break
        arrived.reverse()
        arrived.sort(key=lambda pair: pair[0].time_ms)
        for (reading, metric), after in zip_longest(arrived, arrived[1:]):
            self._latest[metric] = reading
            # The channels of one sensor move together, and so do the readings of one moment.
            is_midway = after and after[0].time_ms == reading.time_ms and after[1] != metric
            if reading.time_ms >= first_ms and not is_midway and (verdict := self._verdict(now)):
                return verdict
        return self._verdict(now)

    def given(self, evidence: list[Observation], now: int | None) -> Verdict:
        """On readings that someone cites. With no `now`, none is too old or too new."""
        self.takes_what_is_stored = True
        self._latest = {
            metric: reading
            for metric in self._sources(now or 0)
            for reading in sorted(evidence, key=lambda reading: reading.time_ms)
            if metric.is_read_by(reading) and (now is None or reading.time_ms < now + AHEAD_MS)
        }
        return self._verdict(now)

    def _devices(self, snapshot: Snapshot, *, even_unknown: bool = False) -> list[Device]:
        """Those of its metrics. A sensor's very first reading could come from any."""
        with snapshot():
            metrics = self._sources(now_ms())
            if even_unknown and any(one.is_named and not one.device for one in metrics):
                return self._storage.devices.all()
            return list(filter(None, map(self._device_of, metrics)))

    def _device_of(self, metric: Metric) -> Device | None:
        return self._storage.devices.find(metric.device) if metric.device else None

    def _lack(self, metric: Metric, reading: Observation) -> str | None:
        """A board sends its oldest first, so a reading from after the moment has none behind it."""
        is_synced = context_of(reading.fields).get("gw:clock") == "synced"
        is_later = is_synced and reading.time_ms > self._catch_up.moment_ms + _SKEW_MS
        if is_later or self.takes_what_is_stored:
            return None
        device = self._device_of(metric)
        if not (device and (lack := self._catch_up.lack(device))):
            return None
        due_ms = next_due_ms(self._storage, metric, reading.time_ms)
        is_missed = self.doubts_silence if due_ms is None else due_ms <= self._catch_up.moment_ms
        return lack if is_missed else None

    def _readings(self, metric: Metric, since: int, now: int) -> Iterator[Observation]:
        """Newest first, and none past damage, which may hide a later one."""
        found = readings(self._storage, metric, self._start, since, now)
        while True:
            with self._storage.database.skips.watched() as skipped:
                reading = next(found, None)
            if skipped or reading is None:
                return
            yield reading

    def _sources(self, now: int) -> dict[Metric, int]:
        """Each metric, and the time before which its readings are stale."""
        sensors = sensor_groups(self._storage, (one.metric for one in self._criteria))
        sources: dict[Metric, int] = {}
        for one in self._criteria:
            device = one.device and self._storage.names().present(one.device, now or now_ms())
            try:
                metric = find_metric(sensors, one.metric, device, one.measurement_ns)
            except UnknownError as error:
                self._metrics[one] = str(error)
                continue
            self._metrics[one] = metric
            sources[metric] = min(sources.get(metric, now), now - (one.window_ms or WINDOW_MS))
        return sources

    def _verdict(self, now: int | None) -> Verdict:
        return Verdict(tuple(self._finding(one, now) for one in self._criteria))

    def _finding(self, one: Criterion, now: int | None) -> Finding:
        metric, window = self._metrics[one], one.window_ms or WINDOW_MS
        if isinstance(metric, str):
            return Finding(one, None, metric)
        reading = self._latest.get(metric)
        oldest = max(self._start.time_ms, 0 if now is None else now - window)
        if reading is None or measured_ms(reading) < oldest:
            place = f" on {metric.device}" if metric.device else ""
            place += f" in {metric.namespace}" if metric.namespace else ""
            is_young = oldest == self._start.time_ms
            span = "since it began" if is_young else f"in the last {window / 1000:g} s"
            return Finding(one, None, f"no reading{place} {span}")
        if not reading.is_dated:
            return Finding(one, None, "the time of its latest reading is unknown")
        if one.unit and reading.unit and one.unit != reading.unit:
            return Finding(one, None, f"its latest reading is in {reading.unit}, not {one.unit}")
        if (value := metric.value_in(reading)) is None:
            return Finding(one, None, "its latest reading is discarded, out of range or empty")
        if lack := self._lack(metric, reading):
            was = f"{value} {reading.unit}".strip()
            return Finding(
                one, None, f"it was {was}, but {metric.device} may have read more: {lack}"
            )
        met = one.is_met_by(value)
        if metric.turn and met is not None:
            alike = [other for other in self._criteria if self._metrics[other] == metric]
            met = met if (within := is_within_arc(alike, value, metric.turn)) is None else within
        if met is None:
            return Finding(one, None, f"its latest value, {brief(value)}, cannot be compared")
        return Finding(one, met, f"it is {value} {reading.unit}".strip(), reading)


def check_seconds(what: str, seconds: object) -> None:
    if not (isinstance(seconds, int | float) and seconds >= 0):
        raise GrainwireError(f"{what} is a number of seconds from 0, not {brief(seconds)}")


def wait(
    log: Logbook, judge: Judge, timeout_s: float, goes_on: Callable[[], bool] = lambda: True
) -> Verdict:
    """Judges the latest readings and each later one, so a peak between two looks counts."""
    check_seconds("a timeout", timeout_s)
    first_ms, deadline = now_ms() + 1, time.monotonic() + timeout_s
    is_last = not timeout_s
    while True:
        judge.catch_up(log.reading)
        with log.reading():
            verdict = judge.since(first_ms)
        if verdict or is_last or not goes_on():
            return verdict
        if is_last := time.monotonic() >= deadline:
            judge.ask_again(log.reading)
            continue
        time.sleep(POLL_S)
        current().check()
