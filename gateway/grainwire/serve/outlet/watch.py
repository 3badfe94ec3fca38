"""One rule at work. It reports each change once: into trouble, and out of it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...store.series.sensor import Reading, Sensor
from ...store.times import format_time
from ...store.wall_clock import now_ms
from .contacts import Contacts
from .messages import HOST, reading_message
from .rule import Rule

Report = dict[str, Any]

# A value that hovers at its limit gets so many reports at once, and then one in each interval.
_BURST = 10
_INTERVAL_S = 60


@dataclass
class _State:
    wrong: bool = False
    reported: bool = False
    report: Report | None = None  # of the last change
    credit: float = _BURST


class Watch:
    def __init__(self, rule: Rule, contacts: Contacts, send: Callable[[Report], None]) -> None:
        self.rule = rule
        self._contacts, self._send = contacts, send
        self._states: dict[tuple[str, ...], _State] = {}
        self._started = self._stepped = time.monotonic()
        self._heard: dict[tuple[str, str], float] = {}  # for each device and sensor

    def expect(self, sensor: Sensor) -> None:
        """One that the store knows from before."""
        if self.rule.covers(sensor):
            self._heard.setdefault((sensor.device or HOST, sensor.observer_id), self._started)

    def judge(self, reading: Reading) -> None:
        rule, sensor = self.rule, reading.sensor
        for channel, value in reading.values.items():
            if rule.channel not in (None, channel):
                continue
            state = self._state("range", *sensor.key, channel)
            margin = rule.margin if state.wrong else 0
            if state.wrong == (rule.below + margin <= value <= rule.above - margin):
                self._change(state, self._of_range(reading, channel, not state.wrong))

    def step(self) -> None:
        now = time.monotonic()
        for reading in self._contacts.readings:
            if self.rule.covers(reading.sensor):
                self._heard[reading.sensor.device or HOST, reading.sensor.observer_id] = now
        if self.rule.silent_s:
            for (device, sensor), silence in self._silences(now).items():
                state = self._state("silence", device, sensor)
                if state.wrong != (silence >= self.rule.silent_s):
                    self._change(state, self._of_silence(device, sensor, silence, not state.wrong))
        for state in self._states.values():
            state.credit = min(_BURST, state.credit + (now - self._stepped) / _INTERVAL_S)
            self._report(state)
        self._stepped = now

    def _silences(self, now: float) -> dict[tuple[str, str], float]:
        rule, contacts = self.rule, self._contacts
        if rule.sensor is None:
            names = filter(rule.covers_device, contacts.enrolled.values())
            found = {(name, ""): contacts.silence_s(name) for name in names}
        else:
            found = {key: now - at for key, at in self._heard.items()}
        # What a rule names and has never spoken is silent too, if only through a typing mistake.
        absent = (rule.device, rule.sensor or "")
        if (not found and absent != ("*", "")) or ("silence", *absent) in self._states:
            found.setdefault(absent, 0 if found else now - self._started)
        return {key: silence for key, silence in found.items() if key[0] not in contacts.gone}

    def _state(self, *key: str) -> _State:
        if key not in self._states:
            self._states[key] = _State()
        return self._states[key]

    def _change(self, state: _State, report: Report) -> None:
        state.wrong, state.report = not state.wrong, {"rule": self.rule.name} | report
        self._report(state)

    def _report(self, state: _State) -> None:
        if state.report and state.reported != state.wrong and state.credit >= 1:
            state.reported = state.wrong
            state.credit -= 1
            self._send(state.report)

    def _of_range(self, reading: Reading, channel: str, wrong: bool) -> Report:
        rule, sensor, value = self.rule, reading.sensor, reading.values[channel]
        limit = f"above {rule.above:g}" if value > rule.above else f"below {rule.below:g}"
        name = " ".join(filter(None, (sensor.device or HOST, sensor.observer_id, channel)))
        amount = f"{reading.texts[channel]} {sensor.unit}".strip()
        text = f"{name} is {amount}, {limit if wrong else 'in range again'}"
        event = {"event": "out_of_range" if wrong else "in_range", "text": text}
        return event | reading_message(reading) | {"channel": channel or None, "value": value}

    def _of_silence(self, device: str, sensor: str, silence: float, wrong: bool) -> Report:
        name, now = f"{device} {sensor}".strip(), now_ms()
        text = f"{name} has been silent for {silence:.0f} s" if wrong else f"{name} is back"
        event: Report = {"event": "silent" if wrong else "back", "text": text}
        event |= {"time": format_time(now), "time_ms": now}
        return event | {"device": device, "sensor": sensor or None}
