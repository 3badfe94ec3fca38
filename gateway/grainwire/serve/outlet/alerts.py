"""Alerts: the `--rule`s that report a silent device or a value out of range."""

import difflib
import json
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from ...oms.errors import GrainwireError, brief
from ...store.readings.sensor import Reading, Sensor
from ...store.sqlite.folder import DataFolder
from ...times import duration_ms, format_time, now_ms
from .contacts import Contacts, news
from .messages import HOST, checked_topic, reading_message
from .publisher import Publisher
from .webhook import Webhook

_TEXTS = ("name", "device", "sensor", "channel", "webhook", "topic")
_NUMBERS = ("below", "above", "margin")
Report = dict[str, Any]

# A value that hovers at its limit gets so many reports at once, and then one in each interval.
_BURST = 10
_INTERVAL_S = 60
_READINGS_A_STEP = 5000
_MAX_UNPUBLISHED = 1000
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Alert:
    """A rule, as the settings or the command line give it."""

    name: str
    device: str = "*"
    sensor: str | None = None
    channel: str | None = None
    silent_s: float | None = None
    below: float = -math.inf
    above: float = math.inf
    margin: float = 0
    webhook: str | None = field(default=None, repr=False)
    topic: str | None = None

    @property
    def has_range(self) -> bool:
        return math.isfinite(self.below) or math.isfinite(self.above)

    def covers_device(self, name: str) -> bool:
        return _matches(name, self.device)

    def covers(self, sensor: Sensor) -> bool:
        named = self.sensor is None or _matches(sensor.observer_id, self.sensor)
        return named and self.covers_device(sensor.device or HOST)


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def alert_of(given: Mapping[str, Any], number: int) -> Alert:
    try:
        entries: dict[str, Any] = {"name": f"rule {number}"}
        entries.update(map(_entry, given.items()))
        return _checked(Alert(**entries))
    except GrainwireError as error:
        raise GrainwireError(f"rule {number}: {error}") from None


def _entry(item: tuple[str, Any]) -> tuple[str, Any]:
    key, value = item
    if key in _TEXTS:
        if not isinstance(value, str) or not value:
            raise GrainwireError(f"{key} is a text, not {brief(value)}")
        return key, checked_topic(value, "topic") if key == "topic" else value
    if key in _NUMBERS:
        try:
            if not isinstance(value, bool) and math.isfinite(float(value)):
                return key, float(value)
        except (ValueError, TypeError, OverflowError):
            pass
        raise GrainwireError(f"{key} is a number, not {brief(value)}")
    if key == "silent":
        if not (span := duration_ms(str(value))):
            raise GrainwireError(f'silent is a time such as "90s" or "10m", not {brief(value)}')
        return "silent_s", span / 1000
    keys = (*_TEXTS, *_NUMBERS, "silent")
    close = difflib.get_close_matches(key, keys, 1)
    advice = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(keys)}"
    raise GrainwireError(f"{brief(key)} is not a key of a rule; {advice}")


def _checked(rule: Alert) -> Alert:
    if not (rule.has_range or rule.silent_s):
        raise GrainwireError("it needs something to watch for: silent, below or above")
    if rule.has_range and rule.sensor is None:
        raise GrainwireError('below and above need a sensor, which may be a pattern such as "*"')
    if rule.margin < 0 or rule.below + rule.margin > rule.above - rule.margin:
        raise GrainwireError("no value is in range: below is the low limit, and above the high one")
    if not (rule.webhook or rule.topic):
        raise GrainwireError("it needs somewhere to report to: a webhook or a topic")
    if rule.webhook and not _is_url(rule.webhook):
        # It is not quoted back, since such a URL is often a secret.
        raise GrainwireError("its webhook is not an http:// or https:// URL")
    return rule


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        plain = text.isascii() and text.isprintable() and " " not in text
        return plain and url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


@dataclass
class _State:
    wrong: bool = False
    reported: bool = False
    report: Report | None = None  # of the last change
    credit: float = _BURST


class Watch:
    """One rule at work. It reports each change once: into trouble, and out of it."""

    def __init__(self, rule: Alert, contacts: Contacts, send: Callable[[Report], None]) -> None:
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


class Alerts:
    """The gateway's rules, joined to the readings and to where they report."""

    def __init__(
        self, folder: DataFolder, contacts: Contacts, publisher: Publisher, rules: list[Alert]
    ) -> None:
        self._contacts, self._publisher = contacts, publisher
        self._feed = folder.feed()
        self._watches = [Watch(rule, contacts, partial(self._send, rule)) for rule in rules]
        self._ranges = [watch for watch in self._watches if watch.rule.has_range]
        self._webhooks = {url: Webhook(url) for url in {rule.webhook for rule in rules} if url}
        self._unpublished: deque[tuple[str, str]] = deque(maxlen=_MAX_UNPUBLISHED)
        self._begun = False

    def stop(self) -> None:
        for webhook in self._webhooks.values():
            webhook.stop()

    def judge(self) -> None:
        for reading in news(self._feed.poll(_READINGS_A_STEP)) if self._ranges else ():
            for watch in self._ranges:
                if watch.rule.covers(reading.sensor):
                    watch.judge(reading)

    def step(self) -> None:
        if not self._begun:
            self._begin()
        for watch in self._watches:
            watch.step()
        while self._unpublished and self._publisher.room():
            self._publisher.publish(*self._unpublished.popleft(), qos=1)

    def _begin(self) -> None:
        sensors = [reading.sensor for reading in self._contacts.last_readings()]
        for watch in self._watches:
            for sensor in sensors:
                watch.expect(sensor)
            rule = watch.rule
            if rule.sensor is None and not any(
                map(rule.covers_device, self._contacts.enrolled.values())
            ):
                _log.warning("%s: no enrolled device matches %r yet", rule.name, rule.device)
            elif rule.sensor and not any(map(rule.covers, sensors)):
                _log.warning("%s: no sensor matches %r yet", rule.name, rule.sensor)
        self._begun = True

    def _send(self, rule: Alert, report: Report) -> None:
        _log.warning("%s: %r", rule.name, report["text"])
        if rule.webhook:
            self._webhooks[rule.webhook].send(report)
        if rule.topic:
            self._unpublished.append((rule.topic, json.dumps(report)))
